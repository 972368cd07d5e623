// The API reference, rendered from the OpenAPI document.
// Swagger UI cannot replace it: it assigns strings to innerHTML, which the Content-Security-Policy forbids.
import { getJson } from "../api.js";
import { h } from "../dom.js";
import { renderHeading, renderTable } from "../components.js";
import { renderInlineCode, renderAsync } from "../status.js";
import { appendToken } from "../token.js";

export function renderReferenceView() {
  const link = h("a", { href: "/openapi.json" }, "OpenAPI document");
  return [
    renderHeading("JSON API", ["The explorer gets all its data from these endpoints. Tools can read the ", link, "."]),
    h(
      "p",
      {},
      renderInlineCode("Each request needs `Authorization: Bearer TOKEN`, with the token that `vrd serve` prints."),
    ),
    renderAsync(renderOperations),
  ];
}

async function renderOperations() {
  const { paths, components } = await getJson("/openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => ({ path, method: method.toUpperCase(), ...details })),
  );
  return [...Map.groupBy(operations, ({ tags }) => tags[0])].map(([tag, taggedOperations]) =>
    h(
      "section.stack-s",
      {},
      h("h2", {}, tag),
      taggedOperations.map((operation) => renderOperation(operation, components.schemas)),
    ),
  );
}

function renderOperation({ path, method, summary, description, parameters = [], requestBody, responses }, schemas) {
  const rows = parameters.map(({ name, required, schema, description }) => [
    h("code", {}, name),
    formatSchema(schema, schemas),
    required ? "required" : JSON.stringify(schema.default ?? undefined),
    renderInlineCode(description ?? ""),
  ]);
  function renderBody(title, { content }) {
    const [[type, { schema }]] = Object.entries(content);
    return [
      h("h3", {}, title),
      h("pre", { tabindex: 0 }, type === "application/json" ? formatSchema(schema, schemas) : type),
    ];
  }
  const needsNoInput = method === "GET" && !parameters.some(({ required }) => required);
  return h(
    "details.operation.sheet",
    {},
    h(
      "summary",
      {},
      h("span.method", {}, method),
      h("code", {}, path),
      h("span.muted.small", {}, summary[0] + summary.slice(1).toLowerCase()),
    ),
    h(
      "div.stack-s",
      {},
      h(
        "p",
        {},
        renderInlineCode(description),
        " ",
        needsNoInput && h("a", { href: appendToken(path) }, "View the response"),
      ),
      rows.length > 0 && renderTable("Parameters", ["Parameter", "Type", "Default", "Description"], rows),
      requestBody && renderBody("Request", requestBody),
      renderBody("Response", responses[200]),
    ),
  );
}

/** Format a JSON Schema in the shape of the value that it describes. */
function formatSchema(schema, schemas, indent = "") {
  const formatChild = (part, extraIndent = "") => formatSchema(part, schemas, indent + extraIndent);
  if (schema.$ref) return formatChild(schemas[schema.$ref.split("/").pop()]);
  if (schema.anyOf) return schema.anyOf.map((part) => formatChild(part)).join(" | ");
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.type === "array") return `[${formatChild(schema.items ?? {})}, …]`;
  if (!schema.properties) return schema.format ?? schema.type ?? "any";
  const lines = Object.entries(schema.properties).map(
    ([name, part]) => `${indent}  "${name}": ${formatChild(part, "  ")}`,
  );
  return `{\n${lines.join(",\n")}\n${indent}}`;
}
