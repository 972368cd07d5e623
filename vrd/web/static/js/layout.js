// Graph layout: one row per edge, with its label in the center and a column of nodes on each side.
// Labels never overlap at any graph size, and the width fits a phone screen.

export const ROW_HEIGHT = 42;
export const COLUMN_POSITIONS = { left: 0.25, right: 0.75 };

/** Lay out `edges` `{from, to}`, given best first. Returns each node's `{side, y}`, the rows and the height. */
export function computeLayout(edges) {
  const sides = new Map();
  const rows = [];
  const remaining = [...edges];
  while (remaining.length) {
    // Edges that share a node get adjacent rows, which reduces crossings.
    const last = rows.at(-1);
    const priorities = [
      (edge) => edge.from === last?.from && edge.to === last?.to,
      (edge) => edge.from === last?.from && sides.has(edge.to),
      (edge) => edge.from === last?.from,
      (edge) => edge.from === last?.to || edge.to === last?.to,
      (edge) => sides.has(edge.from) || sides.has(edge.to),
      () => true,
    ];
    const [edge] = remaining.splice(remaining.findIndex(priorities.find((matches) => remaining.some(matches))), 1);
    if (!sides.has(edge.from)) sides.set(edge.from, getOppositeSide(sides.get(edge.to)));
    if (!sides.has(edge.to)) sides.set(edge.to, getOppositeSide(sides.get(edge.from)));
    rows.push({ ...edge, y: (rows.length + 0.5) * ROW_HEIGHT });
  }

  const nodes = new Map();
  for (const [key, side] of sides) {
    const incidentEdges = rows.filter((edge) => edge.from === key || edge.to === key);
    nodes.set(key, { side, y: incidentEdges.reduce((sum, edge) => sum + edge.y, 0) / incidentEdges.length });
  }
  const columns = Object.keys(COLUMN_POSITIONS).map((side) => [...nodes.values()].filter((node) => node.side === side));
  const height = ROW_HEIGHT * Math.max(rows.length, ...columns.map((column) => column.length));
  columns.forEach((column) => separateNodes(column, height));
  return { nodes, rows, height };
}

const getOppositeSide = (side) => (side === "left" ? "right" : "left");

/** Move the nodes of `column` down until they are ROW_HEIGHT apart, then up where they would exceed `height`. */
function separateNodes(column, height) {
  column.sort((a, b) => a.y - b.y);
  column.reduce((minY, node) => (node.y = Math.max(node.y, minY)) + ROW_HEIGHT, ROW_HEIGHT / 2);
  column.reduceRight((maxY, node) => (node.y = Math.min(node.y, maxY)) - ROW_HEIGHT, height - ROW_HEIGHT / 2);
}
