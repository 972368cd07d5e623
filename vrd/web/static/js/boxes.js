// A photo with its objects' boxes.
import { fetchErrorMessage } from "./api.js";
import { setChildren, h } from "./dom.js";

const HUE_COUNT = 8;
const RIGHT_LABEL_THRESHOLD = 0.8;

/** Add each object's name and color. Objects that share a label are numbered as in drawings. */
export function describeObjects({ objects, relations }) {
  // Related objects get the first colors.
  const order = [
    ...new Set([...relations.flatMap((relation) => [relation.subject, relation.object]), ...objects.keys()]),
  ];
  return objects.map((object, index) => {
    const sameLabel = [...objects.keys()].filter((other) => objects[other].label === object.label);
    const name = sameLabel.length > 1 ? `${object.label} ${sameLabel.indexOf(index) + 1}` : object.label;
    return { ...object, name, key: `object-${index}`, hue: `hue-${order.indexOf(index) % HUE_COUNT}` };
  });
}

export function renderBoxedPhoto(graph, objects, pictureUrl, highlighter) {
  // A dataset without image files may have no image sizes.
  const width = graph.width || Math.max(1, ...objects.map(({ box }) => box[2]));
  const height = graph.height || Math.max(1, ...objects.map(({ box }) => box[3]));
  const getArea = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1);
  // Smaller boxes are rendered last, so that each one receives pointer events.
  const boxes = objects
    .toSorted((a, b) => getArea(b) - getArea(a))
    .map(({ box: [x1, y1, x2, y2], name, key, hue }) => {
      const fractions = { left: x1 / width, top: y1 / height, width: (x2 - x1) / width, height: (y2 - y1) / height };
      const style = Object.fromEntries(
        Object.entries(fractions).map(([side, fraction]) => [side, `${100 * fraction}%`]),
      );
      // Near the right edge, a left-aligned label would overflow the image.
      const selector = `div.box.${hue}${fractions.left > RIGHT_LABEL_THRESHOLD ? ".label-right" : ""}`;
      return highlighter.register(h(selector, { style, "aria-hidden": "true" }, h("span", {}, name)), key);
    });
  const caption = h("figcaption.muted.small", { hidden: true });
  async function onerror({ target }) {
    target.remove();
    // An image's error event does not include the response.
    setChildren(caption, `Only the boxes are shown: ${await fetchErrorMessage(pictureUrl)}.`);
    caption.hidden = false;
  }
  const alt = `Photo with: ${[...new Set(objects.map(({ label }) => label))].join(", ") || "no objects found"}`;
  const frame = h(
    "div.frame",
    { style: { "--ratio": width / height } },
    h("img", { onerror, alt, src: pictureUrl }),
    boxes,
  );
  return [frame, caption];
}
