// Calls to /api/v1. The session is kept in localStorage and sent as a header. A cookie would also go to every
// other port of this host, where somebody's job may be listening.

const KEY = `rota.session ${location.pathname}`;
const PATIENCE = 70_000; // milliseconds; longer than any request waits for news
const LIMIT_PATIENCE = 3; // seconds for which a request that is over a limit is repeated, before that is shown

export class ApiError extends Error {
  /** `status` is 0 if the server did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isAway() {
    return [0, 502, 503, 504].includes(this.status);
  }

  /** Whether asking again a little later may be all that it takes. */
  get isPassing() {
    return this.isAway || this.status === 429;
  }
}

/** Sends "ended", with the reason as its detail, when the server no longer takes the session. */
export const session = Object.assign(new EventTarget(), {
  key: KEY,
  read: () => localStorage.getItem(KEY),
  write: (secret) => (secret ? localStorage.setItem(KEY, secret) : localStorage.removeItem(KEY)),
});

let skew = 0;
/** The server's time, in seconds since 1970. A wall display's own clock may be wrong. */
export const now = () => Date.now() / 1000 + skew;

/** "?a=1&a=2" from { a: [1, 2], b: null }. */
export function queryString(values = {}) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = new URLSearchParams(pairs.filter(([, value]) => value != null && value !== "")).toString();
  return text && `?${text}`;
}

/** The Response itself. Throws an ApiError whose message can be shown as it is. */
export async function request(method, path, { query, body, signal, secret, waited = 0 } = {}) {
  const own = session.read();
  let response;
  try {
    response = await fetch(`api/v1${path}${queryString(query)}`, {
      method,
      headers: { Authorization: `Bearer ${secret ?? own}`, "Content-Type": "application/json" },
      body: body === undefined ? undefined : JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE), signal].filter(Boolean)),
      cache: "no-store",
    });
  } catch {
    throw new ApiError(0, "The server does not answer.");
  }
  const ahead = Date.parse(response.headers.get("Date")) / 1000 - Date.now() / 1000;
  skew = Math.abs(ahead) > 5 ? ahead : 0; // the header is only good to a second or two
  if (response.ok) return response;
  const pause = Number(response.headers.get("Retry-After")) || 1;
  if (response.status === 429 && !secret && waited + pause <= LIMIT_PATIENCE) {
    await new Promise((resolve) => setTimeout(resolve, pause * 1000));
    return request(method, path, { query, body, signal, waited: waited + pause });
  }
  const problem = await response.json().catch(() => null);
  const message = problem?.error?.message ?? `The server answered with status ${response.status}.`;
  if (response.status === 401 && !secret && own === session.read()) {
    session.dispatchEvent(new CustomEvent("ended", { detail: message }));
  }
  throw new ApiError(response.status, message);
}

/** get("/queue", { limit: 50 }) */
export const get = async (path, query, options) => (await request("GET", path, { query, ...options })).json();
export const post = async (path, body, options) => (await request("POST", path, { body, ...options })).json();

/** All items of a paged list: getAll("/nodes", "nodes"). */
export async function getAll(path, field, query) {
  const items = [];
  for (let cursor = 0; cursor != null; ) {
    const page = await get(path, { limit: 1000, ...query, cursor });
    items.push(...page[field]);
    cursor = page.next;
  }
  return items;
}
