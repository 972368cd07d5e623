// A graph diagram: SVG edges, with HTML buttons and links as labels so that they are keyboard accessible.
import { h } from "./dom.js";
import { COLUMN_POSITIONS, computeLayout } from "./layout.js";

const ARROW_SIZE = 8;
const PORT_OFFSET = 6;

/** Render `edges` `{from, to, label, key, weight}`. `label` and `renderNode(key)` are elements. */
export function renderDiagram(edges, renderNode, highlighter) {
  const { nodes, rows, height } = computeLayout(edges);
  const edgeGroups = rows.map((edge) =>
    h("g", { style: { "--weight": edge.weight } }, h("path.line"), h("path.arrow")),
  );
  const canvas = h("svg", { "aria-hidden": "true" }, edgeGroups);
  const container = h("div.diagram", { style: { height: `${height}px` } }, canvas);

  const addedKeys = new Set();
  function addNode(key) {
    if (addedKeys.has(key)) return;
    addedKeys.add(key);
    const element = renderNode(key);
    element.classList.add(nodes.get(key).side);
    element.style.top = `${nodes.get(key).y}px`;
    const incidentEdges = rows.filter((edge) => edge.from === key || edge.to === key);
    container.append(
      highlighter.register(
        element,
        key,
        incidentEdges.flatMap((edge) => [edge.from, edge.key, edge.to]),
      ),
    );
  }
  // In reading order, for the tab key and screen readers.
  rows.forEach((edge, index) => {
    addNode(edge.from);
    edge.label.style.top = `${edge.y}px`;
    container.append(highlighter.register(edge.label, edge.key, [edge.from, edge.to]));
    highlighter.register(edgeGroups[index], edge.key);
    addNode(edge.to);
  });

  // A node's incoming and outgoing edges attach at different offsets.
  const hasInAndOutEdges = (key) => rows.some((edge) => edge.from === key) && rows.some((edge) => edge.to === key);
  const getEndpoint = (key, offset, width) => {
    const { side, y } = nodes.get(key);
    return {
      x: COLUMN_POSITIONS[side] * width,
      y: y + (hasInAndOutEdges(key) ? offset : 0),
      direction: side === "left" ? 1 : -1,
    };
  };
  new ResizeObserver(
    ([
      {
        contentRect: { width },
      },
    ]) => {
      rows.forEach((edge, index) =>
        drawEdge(
          edgeGroups[index],
          getEndpoint(edge.from, PORT_OFFSET, width),
          edge,
          getEndpoint(edge.to, -PORT_OFFSET, width),
        ),
      );
    },
  ).observe(container);
  return container;
}

function drawEdge({ children: [line, arrow] }, start, edge, tip) {
  const [centerX, halfWidth] = [edge.label.offsetLeft, edge.label.offsetWidth / 2];
  const arrowBaseX = tip.x + tip.direction * ARROW_SIZE;
  const buildCurve = (x1, y1, x2, y2) => `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const [entryX, exitX] = [start, tip].map(({ direction }) => centerX - direction * halfWidth);
  line.setAttribute("d", buildCurve(start.x, start.y, entryX, edge.y) + buildCurve(exitX, edge.y, arrowBaseX, tip.y));
  arrow.setAttribute("d", `M${tip.x} ${tip.y}L${arrowBaseX} ${tip.y - ARROW_SIZE / 2}v${ARROW_SIZE}z`);
}
