// Calls to the service's public routes. Paths are relative, so a proxy may add a prefix.
"use strict";

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const apiKey = {
  get: () => sessionStorage.getItem("asamblea-key"),
  set: (key) => sessionStorage.setItem("asamblea-key", key),
};

/** GET without a body. A Blob is posted as CSV, and anything else as JSON. */
async function call(path, options = {}, body = undefined) {
  const given = Object.entries(options).filter(([, value]) => value != null);
  const request = { headers: {} };
  if (apiKey.get()) request.headers.Authorization = `Bearer ${apiKey.get()}`;
  if (body) {
    const isTable = body instanceof Blob;
    Object.assign(request, { method: "POST", body: isTable ? body : JSON.stringify(body) });
    request.headers["Content-Type"] = isTable ? "text/csv" : "application/json";
  }
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, request).catch(() => {
    throw new ApiError(
      0,
      "The request did not get through. Is the server up, and the file unchanged?",
    );
  });
  const text = await response.text();
  if (response.ok) return parseExactly(text);
  const isProblem = response.headers.get("Content-Type")?.includes("json"); // not a proxy's page
  const detail = isProblem && JSON.parse(text).detail;
  throw new ApiError(response.status, detail || `The server answered ${response.status}.`);
}
