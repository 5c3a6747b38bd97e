import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Navigate, useParams } from "react-router";
import type { HardwareCatalog, MachineItem, TargetStatus } from "../api/generated";
import { hardwareQuery, machineQuery, machinesQuery, targetsQuery } from "../api/queries";
import { useProject } from "../projects/current";
import { PageTitle, Tabs } from "../shell/PageHeader";
import { useParameter } from "../ui/address";
import { SelectField } from "../ui/Fields";
import { Loaded } from "../ui/Loaded";
import { Notes } from "../ui/Messages";
import { BrowserMachines } from "./BrowserMachines";
import { Description } from "./Description";
import { hardwareChoices, savedFor, withVersion } from "./machines";

export function HardwarePage() {
  const { target: name } = useParams();
  const base = `/projects/${useProject().id}/hardware`;
  return (
    <Loaded query={useQuery(targetsQuery)} what="targets">
      {(targets) => {
        const target = targets.find((each) => each.name === name);
        if (!target) return <Navigate to={`${base}/${targets[0]!.name}`} replace />;
        return (
          <>
            <div>
              <PageTitle
                title="Hardware"
                about="Describe your own device, starting from a preset. Saved ones belong to the project, and are offered for every build."
              />
              <Tabs tabs={targets.map((each) => [each.name, `${base}/${each.name}`])} />
            </div>
            <Notes
              notes={
                target.can_run ? [] : [`This server cannot run ${target.name} bundles. ${target.detail}`]
              }
            />
            <BrowserMachines />
            <Catalog key={target.name} target={target} />
          </>
        );
      }}
    </Loaded>
  );
}

function Catalog({ target }: { target: TargetStatus }) {
  const catalog = useQuery(hardwareQuery(target.name));
  const machines = useQuery(machinesQuery(useProject().id));
  const [from] = useParameter("from");
  return (
    <Loaded query={catalog} what="hardware">
      {(catalog) => (
        <Loaded query={machines} what="machines">
          {({ items }) => (
            <Start key={from} target={target} catalog={catalog} saved={savedFor(items, target.name)} />
          )}
        </Loaded>
      )}
    </Loaded>
  );
}

interface StartProps {
  target: TargetStatus;
  catalog: HardwareCatalog;
  saved: Map<string, MachineItem>;
}

/** Opens the preset or machine that the address names. Edits stay if a colleague saves or deletes that machine. */
function Start({ target, catalog, saved }: StartProps) {
  const [stated, choose] = useParameter("from");
  const [savedName, opened] =
    [...saved].find(([key, { name, version }]) => stated === key || stated === withVersion(name, version)) ??
    [];
  const preset = stated !== null && Object.hasOwn(catalog.presets, stated) ? stated : catalog.default;
  const machine = useQuery({
    ...machineQuery(opened?.id ?? ""),
    enabled: opened !== undefined,
    placeholderData: keepPreviousData,
  });
  const isMissing = stated !== null && !opened && stated !== preset;
  const description = (
    <Description
      target={target}
      schema={catalog.json_schema}
      start={(opened && machine.data?.description) ?? catalog.presets[preset]!}
      opened={opened}
      choice={stated ?? preset}
      chooser={
        <SelectField
          inline
          label="Start from"
          choices={hardwareChoices(catalog.presets, saved)}
          value={savedName ?? preset}
          onChange={choose}
        />
      }
      onChoose={choose}
    />
  );
  return (
    <>
      <Notes notes={isMissing ? [`This project has no machine "${stated}", or no longer.`] : []} />
      {opened && !machine.data ? (
        <Loaded query={machine} what="machine">
          {() => null}
        </Loaded>
      ) : (
        description
      )}
    </>
  );
}
