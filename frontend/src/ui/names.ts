// Names in one field, with commas between. As on the command line, one that holds a comma stands in double quotes.

const NAME = /\s*"((?:[^"]|"")*)"\s*,|([^,]*),/g;

export const splitNames = (text: string): string[] =>
  text.trim()
    ? [...`${text},`.matchAll(NAME)].map(([, quoted, bare]) => quoted?.replaceAll('""', '"') ?? bare!.trim())
    : [];

export const joinNames = (names: string[] = [], separator = ", ") =>
  names.map((name) => (/[,"]|^\s|\s$/.test(name) ? `"${name.replaceAll('"', '""')}"` : name)).join(separator);
