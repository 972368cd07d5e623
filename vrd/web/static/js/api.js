// Client for the JSON API. A failed request throws an Error whose message is written for the user.
import { buildQueryString } from "./routing.js";
import { appendToken } from "./token.js";

export const getJson = (path, parameters) => sendRequest(path + buildQueryString(parameters));

export function sendPost(path, body) {
  const [type, content] = body instanceof Blob ? ["octet-stream", body] : ["json", JSON.stringify(body)];
  return sendRequest(path, { method: "POST", headers: { "Content-Type": `application/${type}` }, body: content });
}

export const buildPictureUrl = (id, size) => appendToken(`/api/photos/${encodeURIComponent(id)}/picture?size=${size}`);

/** The reason that the image at `url` failed to load. */
export async function fetchErrorMessage(url) {
  const body = await fetch(url)
    .then((response) => response.json())
    .catch(() => null);
  return body?.detail ?? "the picture did not load; reload the page";
}

async function sendRequest(path, options) {
  const response = await fetch(appendToken(path), options).catch(() => {
    throw new Error("The server is not responding. Is `vrd serve` still running?");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Error(body?.detail ?? `The server failed with status ${response.status}. See its log for the cause.`);
}
