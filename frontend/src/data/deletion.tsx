import { useQuery } from "@tanstack/react-query";
import type { BuildItem } from "../api/generated";
import { datasetUsesQuery } from "../api/queries";
import { plural } from "../ui/format";
import { Notes, Spinner } from "../ui/Messages";

const LIST = new Intl.ListFormat("en");

/** What is lost with a data set. */
export function DeletionWarning({ datasetId }: { datasetId: string }) {
  const { data, error } = useQuery(datasetUsesQuery(datasetId));
  if (!data) return error ? `It is not known what was made with it. ${error.message}` : <Spinner />;
  const uses = Object.entries(data).map(([kind, count]) => plural(count, kind));
  if (uses.length === 0) return "It is deleted for good. Nothing was made with it.";
  return (
    <>
      <strong>It was used for {LIST.format(uses)}.</strong> Their results stay, but without it they cannot be
      rebuilt or retried. It is deleted for good.
    </>
  );
}

/** The data sets that a build was made with and that have since been deleted. */
export function deletedData(build: BuildItem) {
  return (["calibration", "validation"] as const).flatMap((use) => {
    const name = build[`${use}_name`];
    return name && !build[`${use}_id`] ? { use, name } : [];
  });
}

export function DeletedDataNotes({ build }: { build: BuildItem }) {
  const notes = deletedData(build).map(
    ({ use, name }) => `Its ${use} data, ${name}, was deleted. To build it again, you need other data.`,
  );
  return <Notes notes={notes} />;
}
