// The server takes one file an upload, so a folder, or several files, go as the zip that a user could have made.

import { downloadZip } from "client-zip";

/** A file by its path from what was dropped or chosen. An empty folder has no file: it may be a class. */
export interface Member {
  path: string;
  file?: File;
}

// With no real times in it, the same files give the same zip, which the server stores once.
const NO_TIME = new Date(1980, 0, 1);
const MODEL = /\.(onnx|tflite|lite|nnef|nnl)$/i;

/** Inside a folder, these are a file manager's or version control's, and .git may be far larger than the rest. */
const isHidden = (name: string) => name.startsWith(".");

export function chosenMembers(files: File[]): Member[] {
  return files
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => !path.split("/").slice(1).some(isHidden));
}

/** Call it during the drop event: the browser empties the transfer afterwards. */
export async function droppedMembers({ items }: DataTransfer): Promise<Member[]> {
  const found = [...items].map(async (item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? walk(entry) : chosenMembers(file ? [file] : []);
  });
  return (await Promise.all(found)).flat();
}

async function walk(entry: FileSystemEntry): Promise<Member[]> {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    const file = new Promise<File>((...settle) => (entry as FileSystemFileEntry).file(...settle));
    return [{ path, file: await file.catch(unreadable(path)) }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const members: Member[][] = [];
  // A call gives at most 100 entries.
  for (;;) {
    const read = new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    const entries = await read.catch(unreadable(path));
    if (entries.length === 0) return members.flat().length > 0 ? members.flat() : [{ path }];
    members.push(...(await Promise.all(entries.filter(({ name }) => !isHidden(name)).map(walk))));
  }
}

const unreadable = (path: string) => (): never => {
  throw new Error(`The browser cannot read "${path}". It may be a link, or have been moved or changed.`);
};

/** After the folder, or the model among the files. */
function zipName(members: Member[]): string {
  const tops = [...new Set(members.map(({ path }) => path.split("/")[0]!))];
  const model = tops.find((name) => MODEL.test(name))?.replace(MODEL, "");
  return `${tops.length === 1 ? tops[0] : (model ?? `${tops[0]}_and_${tops.length - 1}_more`)}.zip`;
}

/** A lone file stays as it is. */
export async function packed(members: Member[]): Promise<File> {
  const [first] = members;
  if (!members.some(({ file }) => file)) throw new Error("There is no file in that.");
  if (members.length === 1 && first!.path === first!.file!.name) return first!.file!;
  const sorted = members.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  const zip = downloadZip(
    sorted.map(({ path, file }) => ({ name: path, lastModified: NO_TIME, ...(file && { input: file }) })),
  );
  const name = zipName(sorted);
  return new File([await zip.blob().catch(unreadable(name.slice(0, -".zip".length)))], name);
}
