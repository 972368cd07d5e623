// The stored photos: search, filters and pages.
import { buildHash, navigate } from "../routing.js";
import { getJson } from "../api.js";
import { formatCount, getFileName, setChildren, h, formatNumber } from "../dom.js";
import {
  renderField,
  renderForm,
  renderHeading,
  renderSourceField,
  renderThumbnail,
  renderTriplet,
} from "../components.js";
import { announceStatus, renderInlineCode, renderNotice, renderAsync } from "../status.js";

const EXAMPLE_SEARCHES = ["person riding something", "person with an animal", "person without a helmet"];

export function renderGalleryView(parameters) {
  const request = Object.fromEntries(
    ["q", "source", "since", "until", "page"].map((name) => [name, parameters.get(name)]),
  );
  request.where = parameters.getAll("where");
  const placeholder = "e.g. man riding a horse";
  const searchInput = h("input", {
    id: "search",
    type: "search",
    name: "q",
    value: request.q,
    placeholder,
    "aria-label": "Search",
  });
  const filters = h("div");
  // If this request fails, the request for photos fails too and reports the error.
  const filtersLoaded = getJson("/api/filters")
    .then((filterOptions) => setChildren(filters, renderFilterFields(filterOptions, request)))
    .catch(() => {});

  async function submitSearch() {
    // A search submitted before the filter fields exist would drop the current filters.
    await filtersLoaded;
    const data = new FormData(searchInput.form);
    const entries = [...data].filter(([name, value]) => name.startsWith("where:") && value.trim());
    const where = entries.map(([name, value]) => `${name.slice("where:".length)}=${value.trim()}`);
    const [q, source, since, until] = ["q", "source", "since", "until"].map((name) => data.get(name)?.trim());
    navigate(buildHash("photos", { q, source, since, until, where }));
  }
  const loadResults = async () =>
    renderResults(await getJson("/api/photos", request).finally(() => filtersLoaded), request);
  return [
    renderHeading("Photos", "Search by objects and their relations."),
    renderForm(
      ".stack-s",
      submitSearch,
      h("div.search", { role: "search" }, searchInput, h("button.primary", { id: "find" }, "Search")),
      filters,
    ),
    renderAsync(loadResults, { failed: request.q ? "The search failed" : "The photos cannot be listed" }),
  ];
}

function renderFilterFields({ sources, default_source, timed, metadata }, request) {
  if (!sources.length) return null;
  const values = new Map(request.where.map((condition) => parseCondition(condition, Object.keys(metadata))));
  const renderDateInput = (name) => h("input", { id: name, name, type: "date", value: request[name] });
  const keys = [...new Set([...Object.keys(metadata), ...values.keys()])].map((key, index) => {
    const input = h("input", {
      id: `where-${index}`,
      name: `where:${key}`,
      value: values.get(key),
      list: `values-${index}`,
      placeholder: "any",
    });
    const knownValues = Object.hasOwn(metadata, key) ? metadata[key] : [];
    return [
      renderField(key, input),
      h(
        "datalist",
        { id: `values-${index}` },
        knownValues.map((value) => h("option", { value })),
      ),
    ];
  });
  const dates = (timed || request.since || request.until) && [
    renderField("Taken from", renderDateInput("since")),
    renderField("Taken until", renderDateInput("until")),
  ];
  const isFiltered = Boolean(request.since || request.until || values.size);
  const fields = [dates || null, keys, h("button", { id: "filter" }, "Apply")];
  const source = renderSourceField(sources, request.source ?? default_source, ({ target }) =>
    target.form.requestSubmit(),
  );
  const exampleLinks = EXAMPLE_SEARCHES.map((q) =>
    h("a.chip", { href: buildHash("photos", { ...request, q, page: null }) }, q),
  );
  return h(
    "div.stack-s",
    {},
    h("div.row.spread.choices", {}, h("div.chips", {}, h("span.muted.small", {}, "Try"), exampleLinks), source),
    (dates || keys.length > 0) &&
      h("details.filters", { open: isFiltered }, h("summary", {}, "Filters"), h("div.fields", {}, fields)),
  );
}

/** Split `condition` into key and value. A key may contain "=". */
function parseCondition(condition, keys) {
  const key = keys.find((key) => condition.startsWith(`${key}=`)) ?? condition.split("=")[0];
  return [key, condition.slice(key.length + 1)];
}

function renderResults({ source, photos, page, pages, total, objects_only, notes }, request) {
  if (!source) {
    const uploadLink = h("a.button", { href: buildHash("try") }, "Try a photo first");
    return renderNotice(
      "No photos yet",
      "Run `vrd predict DIRECTORY` to add yours, or `vrd data add PATH` for a dataset, then reload this page.",
      uploadLink,
    );
  }
  const buildPageHash = (page) => buildHash("photos", { ...request, page: page > 1 ? page : null });
  const noteElements = notes.map((note) => h("p.note", {}, renderInlineCode(note)));
  if (!photos.length) {
    announceStatus("No photos match.");
    const firstPageLink = h("a.button", { href: buildPageHash(1) }, "Go to the first page");
    if (total)
      return renderNotice(
        `There is no page ${formatNumber(page)}`,
        `The results have ${formatCount(pages, "page")}.`,
        firstPageLink,
      );
    const showAllLink = h("a.button", { href: buildHash("photos", { source: request.source }) }, "Show all photos");
    const advice = "Try broader words, such as “person” or “animal”, fewer filters, or another model or dataset.";
    return renderNotice("No photos match", advice, noteElements, showAllLink);
  }
  const suffix = objects_only ? `, and ${formatNumber(objects_only)} with only the objects` : "";
  const count = request.q
    ? `${formatCount(total - objects_only, "matching photo")}${suffix}`
    : formatCount(total, "photo");
  announceStatus(count);
  const renderPageLink = (text, targetPage, isEnabled) =>
    isEnabled
      ? h("a.button", { href: buildPageHash(targetPage) }, text)
      : h("span.button", { "aria-hidden": "true" }, text);
  const pageLabel = h("span.muted.small", {}, `Page ${formatNumber(page)} of ${formatNumber(pages)}`);
  return [
    h(
      "div.stack-s",
      {},
      noteElements,
      h("p.muted.small", {}, count),
      h(
        "ul.cards",
        {},
        photos.map((photo) => h("li", {}, renderCard(photo, source))),
      ),
    ),
    pages > 1 &&
      h(
        "nav.row.pager",
        { "aria-label": "Pages" },
        renderPageLink("Previous", page - 1, page > 1),
        pageLabel,
        renderPageLink("Next", page + 1, page < pages),
      ),
  ];
}

function renderCard({ id, path, relations, labels, objects_only }, source) {
  const lines = relations.map((relation) => h("p.clipped", {}, renderTriplet(relation)));
  const text = lines.length ? lines : h("p.clipped", {}, labels.join(", ") || "No objects");
  const badge = objects_only && h("span.badge", {}, "Objects only");
  const href = buildHash(`photos/${encodeURIComponent(id)}`, { source, relation: relations[0]?.index });
  return h(
    "a.card.sheet",
    { href },
    renderThumbnail(id),
    badge,
    h("div", {}, text, h("p.name.clipped", { title: path }, getFileName(path))),
  );
}
