// The upload queue. It belongs to no page, so uploads go on while the operator looks elsewhere.
import { get, request, sleep, upload } from "../api.js";
import { badge, fill, h } from "../dom.js";
import { count, zone } from "../format.js";

export const uploadList = h("div.uploads");
let queue = Promise.resolve();
let waiting = 0;

addEventListener("beforeunload", (event) => waiting && event.preventDefault());

const isManifest = (file) => /\.(csv|tsv)$/i.test(file.name);
const sendManifest = async (file) => (await request("POST", ["manifest"], { timezone: zone }, file)).json();

/** One at a time. Manifests are read first for the files' ids, and applied last. */
export function enqueue(files, { replace, maxBytes }) {
  if (!waiting) uploadList.replaceChildren();
  const ids = new Map();
  for (const file of files.filter(isManifest)) {
    const learn = ({ files: named }) => Object.entries(named).forEach((entry) => ids.set(...entry));
    queue = queue.then(() => sendManifest(file)).then(learn, console.warn);
  }
  for (const file of files.toSorted((a, b) => isManifest(a) - isManifest(b))) {
    const state = h("span", null, badge("waiting"));
    const bar = h("progress", { max: 1, value: 0 });
    const progress = (stage, share) => {
      fill(state, badge(stage));
      bar.value = share;
    };
    uploadList.append(h("div", null, h("span", null, file.name), bar, state));
    waiting += 1;
    queue = queue.then(async () => {
      try {
        if (file.size > maxBytes) throw new Error(`larger than the limit of ${maxBytes / 1e6} MB`);
        fill(state, await (isManifest(file) ? applyManifest(file) : addFile(file, ids, replace, progress)));
        bar.value = 1;
      } catch (error) {
        fill(state, badge("failed", "bad"), " ", error.message);
        bar.value = 0;
      }
      waiting -= 1;
      uploadList.dispatchEvent(new Event("finished"));
    });
  }
}

async function addFile(file, ids, replace, progress) {
  const name = file.name.normalize();
  const id = ids.get(name) ?? name.replace(/(?<=.)\.[^.]*$/, "");
  let job = await upload(["references", id], { replace }, file, (share) => progress("sending", share));
  while (job.state === "queued" || job.state === "fingerprinting") {
    progress(job.state, job.progress);
    await sleep(0.4);
    job = await get(["uploads", job.id]);
  }
  if (job.state === "failed") throw new Error(job.error);
  return [badge(job.state, "good"), job.note && ` ${job.note}`];
}

async function applyManifest(file) {
  const { updated, unknown } = await sendManifest(file);
  return [badge(`${count(updated.length, "reference")} updated`, unknown.length ? "warn" : "good"), unknown.length > 0 && ` Not in the library: ${unknown.join(", ")}`];
}
