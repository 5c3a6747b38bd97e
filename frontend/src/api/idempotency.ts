// A POST keeps its key until the server has answered it. If it is sent again meanwhile, or after its answer was
// lost on the way, the server gives what it made the first time.

const unanswered = new Map<string, string>();

export function withKey(request: Request, { serializedBody = "" }: { serializedBody?: unknown }): Request {
  if (request.method !== "POST" || typeof serializedBody !== "string") return request;
  const call = `${request.url} ${serializedBody}`;
  // `randomUUID` is missing on a page that came by plain HTTP.
  if (!unanswered.has(call)) unanswered.set(call, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  request.headers.set("Idempotency-Key", unanswered.get(call)!);
  return request;
}

export function releaseKey(response: Response, request: Request): Response {
  const used = request.headers.get("Idempotency-Key");
  for (const [call, key] of unanswered) if (key === used && response.status < 500) unanswered.delete(call);
  return response;
}
