// Calls to the service. Paths are relative, so a proxy may add a prefix.

import { recall } from "./storage.js";

const GATEWAY_FAULTS = {
  413: "The file is larger than the server takes. Choose one with fewer rows.",
  502: "The proxy could not reach the server (502).",
  503: "The server is unavailable (503).",
  504: "The server took too long to answer (504).",
};

/** `status` is 0 where no whole answer came. `feature` names the feature at fault, if any. */
export class ApiError extends Error {
  constructor(status, message, feature = null) {
    super(message);
    Object.assign(this, { status, feature });
  }

  /** Whether the same request could succeed later. */
  get isPassing() {
    return this.status === 0 || this.status >= 500;
  }
}

/** GET without a body. A Blob is posted as it is, and anything else as JSON. */
export async function call(path, { query = {}, body, signal } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const request = { headers: {}, signal };
  if (recall("key")) request.headers.Authorization = `Bearer ${recall("key")}`;
  if (body) {
    request.method = "POST";
    request.body = body instanceof Blob ? body : JSON.stringify(body);
  }
  const lost = (message) => () => {
    signal?.throwIfAborted();
    throw new ApiError(0, message);
  };
  const changed = body instanceof File ? " If the file has changed, choose it again." : "";
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, request).catch(
    lost(`The server could not be reached, or the connection was cut.${changed}`),
  );
  const text = await response.text().catch(lost("The connection was cut during the answer."));
  if (response.status === 401) dispatchEvent(new Event("keyneeded"));
  const answer = parsed(text);
  if (response.ok && answer) return answer;
  if (response.ok) throw new ApiError(0, "The answer was cut short, or came from something else.");
  throw refusal(response.status, answer ?? {});
}

/** Null for a proxy's own page. */
function parsed(text) {
  try {
    return parseExactly(text);
  } catch {
    return null;
  }
}

function refusal(status, { detail, feature }) {
  const fault = GATEWAY_FAULTS[status] ?? `The server answered with status ${status}.`;
  if (typeof detail !== "string") return new ApiError(status, fault);
  return new ApiError(status, status < 500 ? detail : `${fault.slice(0, -1)}: ${detail}.`, feature);
}

/** The query for a choice of {model, rule}. Its version is pinned, so that answers fit together. */
export function pinned({ model, rule }) {
  return { model: `${model.model}:${model.version}`, rule };
}
