// The console is an ordinary client of /api/v1.

function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters ?? {}).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

/** url(["streams", id], {from}) escapes each part. */
export const url = (path, parameters) => `/api/v1/${path.map(encodeURIComponent).join("/")}${query(parameters)}`;
export const link = (path, parameters) => `#/${path.map(encodeURIComponent).join("/")}${query(parameters)}`;

export async function request(method, path, parameters, body) {
  const raw = body === undefined || body instanceof Blob;
  const options = raw ? { body } : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(url(path, parameters), { method, ...options }).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).detail ?? response.statusText);
  return response;
}

export const get = async (path, parameters) => (await request("GET", path, parameters)).json();

/** fetch() cannot report how much of a body has been sent. */
export function upload(path, parameters, file, progress) {
  return new Promise((resolve, reject) => {
    const call = new XMLHttpRequest();
    call.open("PUT", url(path, parameters));
    call.responseType = "json";
    call.upload.onprogress = (event) => progress(event.loaded / event.total);
    call.onerror = () => reject(new Error("The upload was cut off."));
    call.onload = () => (call.status < 300 ? resolve(call.response) : reject(new Error(call.response?.detail ?? call.statusText)));
    call.send(file);
  });
}

export async function save(response) {
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(await response.blob());
  anchor.download = response.headers.get("Content-Disposition").match(/filename="(.*)"/)[1];
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60000);
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Runs `work` now, then repeatedly while the tab is visible, until `signal` aborts. */
export async function poll(signal, seconds, work) {
  await work();
  (async () => {
    for (await sleep(seconds); !signal?.aborted; await sleep(seconds)) {
      // The header already shows a daemon that has gone; the page keeps what it last knew.
      if (!document.hidden) await work().catch(console.warn);
    }
  })();
}
