// Calls to the server, and its clock.

/** A call that failed. The status is zero if the server gave no answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same call may work later. */
  get passing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

let skew = 0;
let answered = 0;
/** @type {Set<AbortController>} */
const reads = new Set();

/** Ends the reads under way, which fail as if the server had not answered. */
export const cancelReads = () => reads.forEach((read) => read.abort());

/** How many calls the server has answered. If it has risen since a failure, the server is back. */
export const answers = () => answered;

/** The server's time in Unix seconds, so that a browser's wrong clock shifts no range and ages no node. */
export const now = () => Date.now() / 1000 + skew;

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** Adds the parameters that have a value to a path. @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const text = new URLSearchParams(Object.entries(query).flatMap(([k, v]) => (v == null || v === "" ? [] : [[k, String(v)]]))).toString();
  return text ? `${path}?${text}` : path;
}

/** @param {string} route @param {Query} [query] */
export const get = (route, query = {}) => call("GET", withQuery(route, query), undefined, 15);

/** Deleting volumes waits for EC2, and so may take minutes. @param {"POST" | "DELETE"} method @param {string} route @param {object} [body] */
export const send = (method, route, body) => call(method, route, body, method === "DELETE" ? 180 : 15);

/**
 * @param {string} method @param {string} route @param {object | undefined} body @param {number} seconds
 * @returns {Promise<any>}
 */
async function call(method, route, body, seconds) {
  const request = new AbortController();
  AbortSignal.timeout(seconds * 1000).onabort = () => request.abort();
  if (method === "GET") reads.add(request);
  let reply, text;
  try {
    reply = await fetch(`/api/v1/${route}`, {
      method,
      headers: body ? { "Content-Type": "application/json" } : {},
      body: JSON.stringify(body),
      cache: "no-store",
      signal: request.signal,
    });
    text = await reply.text();
  } catch {
    // A read is tried again, and its message goes with that. That of a change stays on the page, and has to stay true.
    throw new Refusal(0, method === "GET" ? "The server cannot be reached" : `The server did not answer at ${new Date(now() * 1000).toLocaleTimeString("en-GB")}`);
  } finally {
    reads.delete(request);
  }
  const offset = (Date.parse(reply.headers.get("Date") ?? "") - Date.now()) / 1000;
  skew = Math.abs(offset) > 3 ? offset : 0; // the header has whole seconds
  if (reply.status === 401) throw new Refusal(401, "Your session has ended");
  if (!reply.ok) throw new Refusal(reply.status, detailOf(text) || `The server answered ${reply.status}`);
  answered++;
  return text ? JSON.parse(text) : null;
}

/** @param {string} text */
function detailOf(text) {
  try {
    /** @type {{detail: string, errors?: {location?: string, message: string}[]}} */
    const problem = JSON.parse(text);
    return [problem.detail, ...(problem.errors ?? []).map((e) => `${e.location ?? ""} ${e.message}`.trim())].join("; ");
  } catch {
    return ""; // a proxy's page
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
