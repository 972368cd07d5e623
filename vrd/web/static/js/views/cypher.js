// The Cypher console.
import { buildHash, navigate } from "../routing.js";
import { getJson, sendPost } from "../api.js";
import { formatCount, getFileName, h } from "../dom.js";
import { renderForm, renderHeading, renderTable, renderThumbnail } from "../components.js";
import { announceStatus, renderNotice, renderInlineCode, renderAsync } from "../status.js";

const SCHEMA = `(:Image {id, path, taken,
         width, height})
  -[:HAS_OBJECT]->(:Object)
  -[:HAS_TAG]->(:Tag {key, value})

(:Object {label, score, kind,
          source, x1, y1, x2, y2})
  -[:RELATION {predicate, score,
      kind, source}]->(:Object)
  -[:INSTANCE_OF]->(:Concept)

(:Concept {name})
  -[:PREDICATE {name, corpus, count,
      probability}]->(:Concept)`;

// A submitted query runs again on back and reload. A query in an external link is displayed but not run.
const runQuery = (query) => navigate(buildHash("cypher", { q: query }), { submitted: true });

export function renderCypherView(parameters) {
  const query = parameters.get("q") ?? "";
  const placeholder = "MATCH (i:Image) RETURN i.path LIMIT 10";
  const attributes = { id: "query", name: "q", rows: 7, required: true, spellcheck: "false", autocapitalize: "off" };
  const editor = h("textarea", { ...attributes, placeholder, "aria-label": "Cypher query", onkeydown }, query);
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) editor.form.requestSubmit();
  }
  const hint = h("span.muted.small", {}, "or press Ctrl+Enter");
  const actions = h("div.row", {}, h("button.primary", { id: "run" }, "Run"), hint);
  const output =
    query && history.state?.submitted
      ? renderAsync(() => renderResults(query), { waiting: "Running…", failed: "The query failed" })
      : renderNotice("Results appear here", "Run a query of your own, or start from an example.");
  const schema = h("section.panel", {}, h("h2", {}, "The graph"), h("pre.schema", {}, SCHEMA));
  return [
    renderHeading("Cypher", "Run a read-only query on the graph. A photo's path or id is shown as its thumbnail."),
    h(
      "div.console",
      {},
      h(
        "div.stack",
        {},
        renderForm(".stack-s", (data) => runQuery(data.get("q")), editor, actions),
        output,
      ),
      h(
        "aside.stack",
        {},
        h(
          "section.panel",
          {},
          h("h2", {}, "Examples"),
          renderAsync(() => renderExamples(query)),
        ),
        schema,
      ),
    ),
  ];
}

async function renderExamples(currentQuery) {
  const items = (await getJson("/api/cypher/examples")).map(({ title, query }, index) => {
    function onclick(event) {
      event.preventDefault();
      runQuery(query);
    }
    const href = buildHash("cypher", { q: query });
    return h(
      "li",
      {},
      h("a", { id: `example-${index}`, href, onclick, "aria-current": query === currentQuery && "true" }, title),
    );
  });
  return h("ul.examples", {}, items);
}

async function renderResults(query) {
  const { columns, rows, truncated, photos, seconds } = await sendPost("/api/cypher", { query });
  const count = truncated
    ? `The first ${formatCount(rows.length, "row")}; \`vrd query\` prints all`
    : formatCount(rows.length, "row");
  announceStatus(count);
  if (!rows.length) return renderNotice("No rows", "The query ran, and nothing in the graph matches it.");
  const photoIds = new Map(Object.entries(photos));
  const isNumeric = (index) => rows.every((row) => row[index] === null || typeof row[index] === "number");
  const numericColumns = columns.map((_, index) => isNumeric(index));
  const cells = rows.map((row) => row.map((value) => renderCell(value, photoIds)));
  const summary = h("p.muted.small", {}, renderInlineCode(`${count} (${seconds.toFixed(2)} s)`));
  return h(
    "div.results.stack-s",
    {},
    summary,
    renderTable("Results", columns, cells, (index) => numericColumns[index]),
  );
}

function renderCell(value, photoIds) {
  const id = photoIds.get(value?.id ?? value);
  if (id) {
    const [href, name] = [buildHash(`photos/${encodeURIComponent(id)}`), String(value.path ?? value.id ?? value)];
    return h(
      "a.photo-link",
      { href, title: name, "aria-label": getFileName(name) },
      renderThumbnail(id),
      h("span.clipped", {}, getFileName(name)),
    );
  }
  if (value === null) return h("span.muted", {}, "null");
  if (typeof value === "number" && !Number.isInteger(value)) {
    return h("span", { title: value }, String(Number(Math.abs(value) < 1 ? value.toPrecision(3) : value.toFixed(2))));
  }
  return typeof value === "object" ? h("code", {}, JSON.stringify(value)) : String(value);
}
