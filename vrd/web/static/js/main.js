// Entry point: renders the view for the current URL.
import { getRoute } from "./routing.js";
import { setChildren, h } from "./dom.js";
import { renderHeading } from "./components.js";
import { renderNotice, waitForPendingContent } from "./status.js";
import { renderCypherView } from "./views/cypher.js";
import { renderGalleryView } from "./views/gallery.js";
import { renderKnowledgeView } from "./views/knowledge.js";
import { renderPhotoView } from "./views/photo.js";
import { renderReferenceView } from "./views/reference.js";
import { enableFileDrop, renderUploadView } from "./views/upload.js";

const VIEWS = new Map([
  ["photos", (parameters, id) => (id ? renderPhotoView(parameters, id) : renderGalleryView(parameters))],
  ["try", renderUploadView],
  ["knowledge", renderKnowledgeView],
  ["cypher", renderCypherView],
  ["api", renderReferenceView],
]);

const main = document.querySelector("main");
const scrollPositions = new Map();
let currentEntryId;

function renderNotFoundView() {
  const backLink = h("a.button", { href: "#/photos" }, "Go to the photos");
  return [renderHeading("Not found"), renderNotice("No view has this URL", "The link may be incomplete.", backLink)];
}

async function renderRoute() {
  const isFirstRender = !currentEntryId;
  const focusedId = document.activeElement.id;
  // Each history entry gets an id, under which its scroll position is saved and restored.
  scrollPositions.set(currentEntryId, scrollY);
  history.replaceState({ id: Math.random(), ...history.state }, "");
  const entryId = (currentEntryId = history.state.id);

  const { path, parameters } = getRoute();
  const [name, id] = path.split("/");
  for (const link of document.querySelectorAll(".site-header nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  setChildren(main, h("div.stack", {}, (VIEWS.get(name) ?? renderNotFoundView)(parameters, id)));
  scrollTo(0, 0);
  const restoreFocus = () => (document.getElementById(focusedId) ?? main).focus({ preventScroll: true });
  if (!isFirstRender) restoreFocus();
  await waitForPendingContent();
  if (entryId !== currentEntryId) return;
  if (document.activeElement === main) restoreFocus();
  if (scrollPositions.has(entryId)) scrollTo(0, scrollPositions.get(entryId));
}

history.scrollRestoration = "manual";
addEventListener("popstate", renderRoute);
document.getElementById("skip").addEventListener("click", () => main.focus());
enableFileDrop();
renderRoute();
