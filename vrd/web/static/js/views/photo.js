// One stored photo, with its graph from the selected model or dataset.
import { buildHash, navigate } from "../routing.js";
import { getJson, buildPictureUrl } from "../api.js";
import { getFileName, h } from "../dom.js";
import { renderHeading, renderSourceField } from "../components.js";
import { renderScene } from "../scene.js";
import { renderAsync } from "../status.js";

export function renderPhotoView(parameters, id) {
  document.title = "Photo · vrd";
  return renderAsync(async () => renderPhoto(await getJson(`/api/photos/${id}`), parameters), {
    failed: "This photo cannot be shown",
  });
}

function renderPhoto({ id, path, taken, metadata, graphs }, parameters) {
  const { name, graph } = graphs.find(({ name }) => name === parameters.get("source")) ?? graphs[0] ?? {};
  const selectSource = ({ target }) => navigate(buildHash(`photos/${id}`, { source: target.value }));
  const sourceField = graph ? renderSourceField(graphs, name, selectSource) : null;
  const properties = [
    ["Size", graph?.width > 0 && `${graph.width} × ${graph.height}`],
    ["Taken", taken?.replace("T", " ")],
    ...Object.entries(metadata),
    ["File", path],
  ];
  const items = properties.map(([key, value]) => (value ? h("div", {}, h("dt", {}, key), h("dd", {}, value)) : null));
  return [
    h("div.row.spread.choices", {}, renderHeading(getFileName(path)), sourceField),
    graph
      ? renderScene(graph, buildPictureUrl(id, "large"), parameters)
      : h("p", {}, "This photo has metadata, and no graph."),
    h("dl.properties", {}, items),
  ];
}
