// The access token. It is kept in localStorage, which, unlike a cookie, is private to this port.
const STORAGE_KEY = "vrd-token";

const suppliedToken = new URLSearchParams(location.search).get("token");
if (suppliedToken) {
  localStorage.setItem(STORAGE_KEY, suppliedToken);
  // A copied or bookmarked URL must not contain it.
  history.replaceState(history.state, "", location.pathname + location.hash);
}

/** `url` with the token as a query parameter, since images and links cannot send a header. */
export function appendToken(url) {
  const token = encodeURIComponent(localStorage.getItem(STORAGE_KEY) ?? "");
  return `${url}${url.includes("?") ? "&" : "?"}token=${token}`;
}
