// Requests to the review server, and the cache that makes the next photo appear at once.

const TIMEOUT_MS = 60_000;

export class ServerError extends Error {
  /** `state` is the photo's current state if it has changed since the page read it. */
  constructor(message, {state = null, isOffline = false} = {}) {
    super(message);
    Object.assign(this, {state, isOffline});
  }
}

async function sendRequest(path, body) {
  const options = body && {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  const response = await fetch(path, {...options, signal: AbortSignal.timeout(TIMEOUT_MS)}).catch(() => null);
  if (!response || response.status === 403) { // a restarted server has another token
    throw new ServerError("the server does not answer. Run “cupdisc review” again, and use the page that it opens",
      {isOffline: true});
  }
  if (response.ok) return response;
  const error = await response.json().catch(() => ({message: `the server failed with status ${response.status}`}));
  throw new ServerError(error.message, error);
}

/** GET `path`, or POST `body` to it, and return the parsed response. Throws a ServerError. */
export async function requestJson(path, body) {
  return (await sendRequest(path, body)).json();
}

/** Keeps the promises of `load(id)`, except rejected ones. */
class PromiseCache {
  #promises = new Map();
  #load;
  #dispose;

  constructor(load, dispose) {
    this.#load = load;
    this.#dispose = dispose;
  }

  get(id) {
    if (!this.#promises.has(id)) {
      this.#promises.set(id, this.#load(id));
      this.#promises.get(id).catch(() => this.#promises.delete(id));
    }
    return this.#promises.get(id);
  }

  delete(id) {
    this.#promises.get(id)?.then(this.#dispose, () => {});
    this.#promises.delete(id);
  }

  retain(ids) {
    for (const id of this.#promises.keys()) if (!ids.includes(id)) this.delete(id);
  }
}

export const stateCache = new PromiseCache(id => requestJson(`photos/${id}`));
export const imageCache = new PromiseCache(
  async id => createImageBitmap(await (await sendRequest(`photos/${id}/image`)).blob()), image => image.close());
