export interface Transfer {
  file: File;
  signal: AbortSignal;
  onProgress: (fraction: number) => void;
}

/** For a file that the page has made, whose upload shows no progress. */
export const SILENT = { signal: new AbortController().signal, onProgress: () => undefined };

/**
 * Options that make a generated upload call report its progress. `fetch` cannot, so the request goes
 * out through XMLHttpRequest.
 */
export function sending(
  { file, signal, onProgress }: Transfer,
  options: object | null = {},
  fields: Record<string, string | File> = {},
) {
  function send(input: RequestInfo | URL): Promise<Response> {
    const { method, url, headers } = input as Request;
    const form = new FormData();
    if (options) form.append("options", JSON.stringify(options));
    for (const [name, value] of Object.entries(fields)) form.append(name, value);
    form.append("file", file);
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();
      request.open(method, url);
      request.setRequestHeader("X-CSRF-Token", headers.get("X-CSRF-Token") ?? "");
      request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
      request.onload = () => {
        const answer = { status: request.status, headers: { "Content-Type": "application/json" } };
        resolve(new Response(request.responseText, answer));
      };
      request.onerror = request.onabort = () => reject(new Error("The upload was cut short."));
      signal.onabort = () => request.abort();
      request.send(form);
    });
  }
  return { body: { file }, signal, fetch: send };
}
