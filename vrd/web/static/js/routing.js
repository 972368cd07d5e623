// Hash routing. A view's URL is `#/path?parameters`, which holds all the state needed to render it.

/** Encode `parameters`, omitting empty values. An array repeats its name. */
export function buildQueryString(parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((item) => [name, item]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return text && `?${text}`;
}

export const buildHash = (path, parameters) => `#/${path}${buildQueryString(parameters)}`;

export function getRoute() {
  const [path, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path || "photos", parameters: new URLSearchParams(query.join("?")) };
}

/** Render the view at `target`, even if it is the current one. `state` is stored in its history entry. */
export function navigate(target, state = null) {
  history[target === location.hash ? "replaceState" : "pushState"](state, "", target);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Apply `changes` to the current URL without adding a history entry. */
export function updateParameters(changes) {
  const { path, parameters } = getRoute();
  history.replaceState(history.state, "", buildHash(path, { ...Object.fromEntries(parameters), ...changes }));
}
