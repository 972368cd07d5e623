// The knowledge base: an overview, a concept's neighborhood, and a pair's predicates.
import { buildHash, navigate } from "../routing.js";
import { getJson } from "../api.js";
import { renderDiagram } from "../diagram.js";
import { formatCount, h, formatNumber } from "../dom.js";
import { Highlighter } from "../highlighter.js";
import { renderField, renderForm, renderHeading, renderQuotation, renderTable, renderTriplet } from "../components.js";
import { renderNotice, renderAsync } from "../status.js";

const buildKnowledgeHash = (subject, object) => buildHash("knowledge", { subject, object });
const NO_RESULTS_HINT = "Try a broader word, or add text with `vrd kb ingest PATH`.";

export function renderKnowledgeView(parameters) {
  const [subject, object] = ["subject", "object"].map((name) => parameters.get(name)?.trim() ?? "");
  const renderInput = (name, value, placeholder) =>
    h("input", { id: name, name, value, placeholder, autocapitalize: "off" });
  function loadContent() {
    if (subject && object) return renderPair(subject, object, parameters.get("predicate"));
    return subject || object ? renderConcept(subject || object) : renderOverview();
  }
  return [
    renderHeading(
      "Knowledge base",
      "Enter one concept to see its neighbours, or two to see how the text relates them.",
    ),
    renderForm(
      ".fields",
      (data) => navigate(buildKnowledgeHash(data.get("subject"), data.get("object"))),
      renderField("Concept", renderInput("subject", subject, "e.g. man")),
      renderField("Second concept", renderInput("object", object, "e.g. bicycle")),
      h("button.primary", { id: "look-up" }, "Look up"),
    ),
    renderAsync(loadContent),
  ];
}

async function renderOverview() {
  const { corpora, concepts } = await getJson("/api/knowledge");
  if (!corpora.length) {
    return renderNotice(
      "The knowledge base is empty",
      "Add books or captions with `vrd kb ingest PATH`, then reload this page.",
    );
  }
  const sizes = ["documents", "sentences", "words", "mentions", "distinct_triplets"];
  const rows = corpora.map((corpus) => [corpus.corpus, ...sizes.map((size) => formatNumber(corpus[size]))]);
  const columns = ["Corpus", "Documents", "Sentences", "Words", "Mentions", "Distinct triplets"];
  const chips = concepts.map((name) => h("a.chip", { href: buildKnowledgeHash(name) }, name));
  return [
    chips.length > 0 && h("section.stack-s", {}, h("h2", {}, "Most mentioned"), h("div.chips", {}, chips)),
    h(
      "section.stack-s",
      {},
      h("h2", {}, "Corpora"),
      renderTable("Corpora", columns, rows, (index) => index > 0),
    ),
  ];
}

async function renderConcept(word) {
  const { name, as_subject, as_object } = await getJson("/api/knowledge/concept", { name: word });
  if (!as_subject.length && !as_object.length) return renderNotice(`No triplet contains “${name}”`, NO_RESULTS_HINT);
  const maxCount = Math.max(...[...as_subject, ...as_object].map(({ count }) => count));
  return [
    h(
      "div.columns",
      {},
      renderNeighbors(name, "object", as_object, maxCount),
      renderNeighbors(name, "subject", as_subject, maxCount),
    ),
    h(
      "p.muted.small",
      {},
      "Numbers are mentions in all corpora. Select a concept to open it, or a predicate to see its sentences.",
    ),
  ];
}

/** The most frequent triplets in which the concept `name` has `role`. */
function renderNeighbors(name, role, triplets, maxCount) {
  const panel = h("section.panel", {}, h("h2", {}, `“${name}” as the ${role}`));
  const edges = triplets.map(({ subject, predicate, object, count }, index) => {
    const title = `${subject} ${predicate} ${object}, ${formatCount(count, "mention")}`;
    const text = [h("span.clipped", {}, predicate), h("small", {}, formatNumber(count))];
    const href = buildHash("knowledge", { subject, object, predicate });
    const label = h("a.link", { href, title, "aria-label": title }, text);
    // Keys include the role, so that "dog chase dog" has two nodes.
    return {
      from: `subject:${subject}`,
      to: `object:${object}`,
      key: `${index}`,
      label,
      weight: 1 + 3 * Math.sqrt(count / maxCount),
    };
  });
  function renderNode(key) {
    const word = key.slice(key.indexOf(":") + 1);
    const selector = key.startsWith(role) ? "a.node.hue-0" : "a.node";
    return h(selector, { href: buildKnowledgeHash(word), title: word }, h("span.clipped", {}, word));
  }
  panel.append(
    edges.length ? renderDiagram(edges, renderNode, new Highlighter(panel)) : h("p.muted", {}, "No triplets."),
  );
  return panel;
}

async function renderPair(first, second, expandedPredicate) {
  const { subject, object, entries } = await getJson("/api/knowledge/pair", { subject: first, object: second });
  const links = h(
    "div.chips",
    {},
    h("a.chip", { href: buildKnowledgeHash(object, subject) }, "Swap subject and object"),
    [...new Set([subject, object])].map((name) => h("a.chip", { href: buildKnowledgeHash(name) }, `Around “${name}”`)),
  );
  if (!entries.length)
    return renderNotice(`The text never relates “${subject}” to “${object}”`, NO_RESULTS_HINT, links);
  const corpora = [...Map.groupBy(entries, ({ corpus }) => corpus)];
  return [
    h("div.row.spread", {}, h("h2", {}, renderTriplet({ subject, predicate: "…", object })), links),
    h(
      "div.columns",
      {},
      corpora.map(([corpus, corpusEntries]) =>
        renderBars(corpus, corpusEntries, expandedPredicate ?? corpusEntries[0].predicate),
      ),
    ),
  ];
}

function renderBars(corpus, entries, expandedPredicate) {
  const rows = entries.map(({ predicate, count, probability, examples }) => {
    const bar = h("span.bar", {}, h("span", { style: { width: `${100 * probability}%` } }));
    const percentage = probability < 0.01 ? "<1%" : `${Math.round(100 * probability)}%`;
    const name = h("b.clipped", { title: predicate }, predicate);
    const sentences = examples.filter(Boolean).map((sentence) => renderQuotation(sentence));
    return h(
      "details",
      { open: predicate === expandedPredicate },
      h("summary", {}, name, bar, h("span.number", {}, percentage), h("span.number.muted", {}, formatNumber(count))),
      h(
        "div.stack-s",
        {},
        sentences.length ? sentences : h("p.muted.small", {}, "These triplets were added without sentences."),
      ),
    );
  });
  const total = Math.round(entries[0].count / entries[0].probability);
  const title = h(
    "header.row.spread",
    {},
    h("h3", {}, corpus),
    h("span.muted.small", {}, formatCount(total, "mention")),
  );
  return h("section.panel", {}, title, h("div.bars", {}, rows));
}
