// The admin API, and the token that opens it.

// By path, since one origin may mount several proxies.
const TOKEN_KEY = `agentbar-token ${location.pathname}`;
const TIMEOUT_MS = 60_000;

export class ApiError extends Error {
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

let token = storage((kept) => kept.getItem(TOKEN_KEY));

/** A browser may forbid storage, and the token then lasts as long as the page. */
function storage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

export const hasToken = () => Boolean(token);

export function keepToken(given) {
  token = given;
  storage((kept) => (given ? kept.setItem(TOKEN_KEY, given) : kept.removeItem(TOKEN_KEY)));
}

/** Takes the token out of the address, so that a link copied from there holds none. */
export function takeTokenFromAddress() {
  // A plus sign in a token is not a space.
  const fields = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  if (!fields.has("token")) return;
  keepToken(fields.get("token"));
  const rest = location.hash
    .slice(1)
    .split("&")
    .filter((field) => !/^token(=|$)/.test(field));
  history.replaceState(null, "", location.pathname + location.search + (rest.length ? `#${rest.join("&")}` : ""));
}

export const queryOf = (fields) =>
  new URLSearchParams(Object.entries(fields).filter(([, value]) => value || value === 0));

/** `path` is relative to the page, as the app can be mounted under a prefix. */
async function send(method, path, query = {}, body = undefined) {
  if (!/^[ -~]+$/.test(token)) throw new ApiError(401, "A header cannot hold that token.");
  const headers = { authorization: `Bearer ${token}` };
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(`${path}?${queryOf(query)}`, options).catch(() => {
    throw new ApiError(0, "The proxy does not answer.");
  });
  if (response.ok) return response;
  const { message = "no reason given", code } = (await response.json().catch(() => null))?.error ?? {};
  throw new ApiError(response.status, `The proxy answered ${response.status}: ${message}.`, code);
}

const unreadable = () => Promise.reject(new ApiError(0, "The proxy's answer cannot be read."));

export const get = async (path, query) => (await send("GET", path, query)).json().catch(unreadable);
export const post = (path, query, body) => send("POST", path, query, body);
export const remove = async (path, query) => (await send("DELETE", path, query)).json().catch(unreadable);

/** A plain link could not carry the token. */
export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await send("GET", path, query)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), TIMEOUT_MS);
}
