// A photo's boxes beside its scene graph, with the score slider and the selected relation's sentences.
import { buildHash, updateParameters } from "./routing.js";
import { getJson } from "./api.js";
import { renderBoxedPhoto, describeObjects } from "./boxes.js";
import { renderDiagram } from "./diagram.js";
import { formatCount, setChildren, h } from "./dom.js";
import { Highlighter } from "./highlighter.js";
import { renderQuotation, renderTriplet } from "./components.js";
import { waitForPendingContent, renderAsync } from "./status.js";

// With more related objects than this, their labels would overlap, so only the selected ones show.
const MAX_LABELED_OBJECTS = 8;

/** `graph` is in vrd's JSON format. `parameters` may hold `min` (the slider value) and `relation` (an index). */
export function renderScene(graph, pictureUrl, parameters) {
  const root = h("div.scene");
  const highlighter = new Highlighter(root);
  const objects = describeObjects(graph);
  const relations = graph.relations
    .map((relation, index) => ({ ...relation, index, key: `relation-${index}` }))
    .sort((a, b) => b.score - a.score);
  const hasScores = relations.some(({ score }) => score < 1);
  const diagramContainer = h("div.stack-s");
  const sentencePanel = h("section.panel", { "aria-label": "Supporting sentences" });
  // The range of scores depends on the model's threshold, so the slider starts and ends just beyond this graph's.
  const min = Math.floor(10 * (relations.at(-1)?.score ?? 0)) / 10;
  const max = Math.min(1, Math.floor(10 * (relations[0]?.score ?? 0) + 1) / 10);
  const slider = h("input", { type: "range", min, max, step: 0.01, value: parameters.get("min") ?? min });
  const sliderOutput = h("output", { "aria-hidden": "true" });
  let selectedRelation = relations.find(({ index }) => String(index) === parameters.get("relation"));
  let loadedRelation;

  function renderNode(key) {
    const { name, hue, score } = objects.find((object) => object.key === key);
    const title = score < 1 ? `${name}, score ${score.toFixed(2)}` : name;
    return h(`span.node.${hue}`, { tabindex: 0, title }, h("span.clipped", {}, name));
  }

  function buildEdge(relation) {
    const [from, to, score] = [objects[relation.subject], objects[relation.object], relation.score.toFixed(2)];
    const title = `${from.name} ${relation.predicate} ${to.name}${hasScores ? `, score ${score}` : ""}`;
    function onclick() {
      selectRelation((selectedRelation = relation));
      updateParameters({ relation: relation.index });
      waitForPendingContent().then(() => sentencePanel.scrollIntoView({ block: "nearest" }));
    }
    const text = [h("span.clipped", {}, relation.predicate), hasScores && h("small", {}, score)];
    const label = h("button.link", { type: "button", title, "aria-label": title, onclick }, text);
    return { from: from.key, to: to.key, key: relation.key, label, weight: hasScores ? 1 + 3 * relation.score : 1.5 };
  }

  function selectRelation(relation) {
    highlighter.setClass("selected", relation ? [relation.key, ...highlighter.related.get(relation.key)] : []);
    diagramContainer
      .querySelectorAll(".link")
      .forEach((link) => link.setAttribute("aria-pressed", link.matches(".selected")));
    sentencePanel.hidden = !relation;
    if (!relation || relation === loadedRelation) return;
    loadedRelation = relation;
    const [subject, object] = [relation.subject, relation.object].map((index) => objects[index].label);
    setChildren(
      sentencePanel,
      renderSupport({ subject, predicate: relation.predicate, object }, parameters.get("source")),
    );
  }

  function renderGraph() {
    // Compare rounded scores, so that a relation displayed as 0.30 is still shown at 0.30.
    const shown = relations.filter(({ score }) => Number(score.toFixed(2)) >= slider.valueAsNumber);
    const edges = shown.map(buildEdge);
    const unrelatedObjects = objects.filter(({ key }) => !edges.some(({ from, to }) => key === from || key === to));
    sliderOutput.value = slider.valueAsNumber.toFixed(2);
    highlighter.related.clear();
    setChildren(
      diagramContainer,
      edges.length > 0 && h("div.scroller", {}, renderDiagram(edges, renderNode, highlighter)),
      h("p.muted.small", {}, formatSummary(shown.length, relations.length, objects.length)),
      unrelatedObjects.length > 0 &&
        h(
          "div.chips",
          {},
          h("span.muted.small", {}, edges.length ? "Also found" : "Objects"),
          unrelatedObjects.map(({ key }) => highlighter.register(renderNode(key), key)),
        ),
    );
    const labeledCount = edges.length ? objects.length - unrelatedObjects.length : objects.length;
    root.classList.toggle("dense", labeledCount > MAX_LABELED_OBJECTS);
    highlighter.setClass("unrelated", edges.length ? unrelatedObjects.map(({ key }) => key) : []);
    selectRelation(shown.includes(selectedRelation) ? selectedRelation : shown[0]);
  }

  slider.addEventListener("input", renderGraph);
  slider.addEventListener("change", () => updateParameters({ min: slider.valueAsNumber > min ? slider.value : null }));
  const control = hasScores && h("label.slider", {}, "Min score", slider, sliderOutput);
  const panel = h("section.panel", {}, h("div.row.spread", {}, h("h2", {}, "Scene graph"), control), diagramContainer);
  const figure = h("figure.stack-s", {}, renderBoxedPhoto(graph, objects, pictureUrl, highlighter));
  setChildren(root, figure, h("div.stack", {}, panel, sentencePanel));
  if (!hasScores) slider.value = min;
  renderGraph();
  return root;
}

function formatSummary(shown, relations, objects) {
  if (!objects) return "No objects were found in this photo.";
  if (!relations) return `No relations were found among ${formatCount(objects, "object")}.`;
  if (!shown) return "No relation reaches this score. Lower the minimum score.";
  const count =
    shown < relations ? `${shown} of ${formatCount(relations, "relation")}` : formatCount(relations, "relation");
  return `${count} among ${formatCount(objects, "object")}. Select one to see its sentences.`;
}

function renderSupport(relation, source) {
  const { subject, predicate, object } = relation;
  const sentences = renderAsync(async () => {
    const results = await getJson("/api/knowledge/support", relation);
    if (!results.length) return h("p.muted", {}, "No sentence in the knowledge base states this relation.");
    return h(
      "div.stack-s",
      {},
      results.map(({ sentence, corpus }) => renderQuotation(sentence, corpus)),
    );
  });
  const links = [
    h("a", { href: buildHash("knowledge", { subject, object }) }, "This pair in the knowledge base"),
    h("a", { href: buildHash("photos", { q: `${subject} ${predicate} ${object}`, source }) }, "Photos like this"),
  ];
  const title = h(
    "header.stack-xs",
    {},
    h("p.muted.small", {}, "Supporting sentences for"),
    h("h2", {}, renderTriplet(relation)),
  );
  return [title, sentences, h("p.row.small", {}, links)];
}
