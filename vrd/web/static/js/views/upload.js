// Prediction for a dropped or chosen file. The graph is held only in this tab's memory.
import { buildHash, navigate } from "../routing.js";
import { getJson, sendPost } from "../api.js";
import { h } from "../dom.js";
import { renderHeading } from "../components.js";
import { renderScene } from "../scene.js";
import { announceStatus, renderNotice, renderInlineCode, renderAsync } from "../status.js";

const NOT_STORED_NOTE = "The photo is not stored. To add it to the workspace, run `vrd predict PATH`.";

let latestUpload;

function openFile(file) {
  if (!file) return;
  latestUpload = { file };
  navigate(buildHash("try"));
}

/** Accept a dropped file on any view. By default, the browser would navigate to the file. */
export function enableFileDrop() {
  const addFileListener = (type, action) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      action?.(event);
    });
  addFileListener("dragover");
  addFileListener("dragleave");
  addFileListener("drop", ({ dataTransfer }) => openFile(dataTransfer.files[0]));
  // The page's own images would otherwise count as dropped files.
  addEventListener("dragstart", (event) => event.target.tagName === "IMG" && event.preventDefault());
}

export function renderUploadView(parameters) {
  const accept = "image/*,.heic,.heif,.hif"; // systems that cannot show HEIC do not count it as an image
  const picker = h("input", { type: "file", accept, hidden: true, onchange: () => openFile(picker.files[0]) });
  const renderChooseButton = (text) =>
    h("button.primary", { id: "choose", type: "button", onclick: () => picker.click() }, text);
  if (!latestUpload) {
    const zone = renderNotice("Drop a photo here", NOT_STORED_NOTE, renderChooseButton("Choose a photo"), picker);
    zone.classList.add("dropzone");
    return [renderHeading("Try a photo", "See the objects and relations that the model finds in it."), zone];
  }
  const upload = latestUpload;
  async function loadResult() {
    const { graph, picture, model } = await (upload.prediction ??= predictGraph(upload.file)).catch((error) => {
      upload.prediction = null;
      throw error;
    });
    announceStatus("The graph is ready.");
    return [renderScene(graph, picture, parameters), h("p.muted.small", {}, `Predicted by ${model}.`)];
  }
  const waiting = "Finding objects and relations. The first photo takes longer, while the models load.";
  return [
    h(
      "div.row.spread",
      {},
      renderHeading(upload.file.name, renderInlineCode(NOT_STORED_NOTE)),
      renderChooseButton("Choose another"),
      picker,
    ),
    renderAsync(loadResult, { waiting, failed: "No graph for this file" }),
  ];
}

async function predictGraph(file) {
  // The server checks this too, but a browser may discard a response that arrives during the upload.
  const { upload_bytes: limit } = await getJson("/api/limits");
  if (file.size > limit) throw new Error(`The file is larger than ${limit / 1e6} MB. Use \`vrd predict PATH\` for it.`);
  return sendPost("/api/predict", file);
}
