// UI components shared by several views.
import { buildPictureUrl } from "./api.js";
import { h } from "./dom.js";

/** A view's heading, which also sets the document title. */
export function renderHeading(title, text) {
  document.title = `${title} · vrd`;
  return h("header.stack-xs", {}, h("h1", {}, title), text && h("p.muted", {}, text));
}

export const renderField = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** `options` are [value, text]. */
export function renderSelect(attributes, options, selectedValue) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === selectedValue }, text));
  return h("select", attributes, items);
}

/** A form that passes its FormData to `handleSubmit`. */
export function renderForm(selector, handleSubmit, ...children) {
  function onsubmit(event) {
    event.preventDefault();
    handleSubmit(new FormData(event.target));
  }
  return h(`form${selector}`, { onsubmit }, children);
}

export function renderThumbnail(id) {
  const onerror = ({ target }) => target.replaceWith(h("span.thumbnail.missing", {}, "No picture"));
  return h("img.thumbnail", { onerror, alt: "", loading: "lazy", src: buildPictureUrl(id, "small") });
}

export function renderTriplet({ subject, predicate, object }) {
  // An unterminated bidi control character would affect the following words.
  const renderWord = (tag, text) => h(tag, {}, text.replace(/\p{Bidi_Control}/gu, ""));
  return h("span.triplet", {}, renderWord("b", subject), " ", renderWord("i", predicate), " ", renderWord("b", object));
}

export const renderQuotation = (sentence, corpus) =>
  h("blockquote.sentence", {}, h("p", {}, sentence), corpus && h("footer", {}, corpus));

/** A horizontally scrollable table. Columns for which `isNumeric` is true are right-aligned. */
export function renderTable(label, columns, rows, isNumeric = () => false) {
  const renderCells = (tag, row) => row.map((cell, index) => h(isNumeric(index) ? `${tag}.number` : tag, {}, cell));
  const body = h(
    "tbody",
    {},
    rows.map((row) => h("tr", {}, renderCells("td", row))),
  );
  const content = h("table", {}, h("thead", {}, h("tr", {}, renderCells("th", columns))), body);
  return h("div.sheet", { role: "region", tabindex: 0, "aria-label": label }, content);
}

/** A selector for a model or dataset from `sources` `{name, kind}`. */
export function renderSourceField(sources, selectedValue, onchange) {
  const options = sources.map(({ name, kind }) => [name, `${name} (${kind})`]);
  return renderField("Graphs from", renderSelect({ id: "source", name: "source", onchange }, options, selectedValue));
}
