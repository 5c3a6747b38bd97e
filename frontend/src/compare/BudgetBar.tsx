import { useQueryClient } from "@tanstack/react-query";
import { useState } from "react";
import { NavigationType, useLocation, useNavigationType } from "react-router";
import { changeBudget, createBudget, deleteBudget } from "../api/generated";
import { budgetsQuery } from "../api/queries";
import { MetricField } from "../data/metrics";
import { ForEditors, useProject } from "../projects/current";
import { Action } from "../ui/Actions";
import { useChangeAddress, useParameter } from "../ui/address";
import { type Choices, Input, SelectField, TextField } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Delete, Rename } from "../ui/Manage";
import { Opener } from "../ui/Opener";
import { allowedTime, type Limit, LIMITS, limitText } from "./budget";
import { type Budget, BUDGET_FIELDS, currentLimits } from "./useBudget";

const UNTYPED = Object.fromEntries(BUDGET_FIELDS.map((key) => [key, null]));

/** The fields of a budget, with the project's saved ones. `about` says what the budget does in this view. */
export function BudgetBar({ budget, about }: { budget: Budget; about: string }) {
  const { all, saved, stated, isGone } = budget;
  const change = useChangeAddress();
  // Choosing or saving a budget drops what was typed, so the fields start afresh.
  const [generation, setGeneration] = useState(0);
  function choose(id: string) {
    change({ ...UNTYPED, budget: id || null });
    setGeneration(generation + 1);
  }
  const choices: Choices = all.map(({ id, name }) => [id, name]);
  return (
    <div className="budget" role="group" aria-label="Budget">
      <div className="budget-choice">
        <SelectField
          inline
          label="Budget"
          choices={[["", "Not saved"], ...choices]}
          value={saved?.id ?? ""}
          onChange={choose}
        />
        <ForEditors>
          <Saving budget={budget} onChoose={choose} />
        </ForEditors>
        <small>{isGone ? "The budget that this link names has been deleted." : about}</small>
      </div>
      {LIMITS.map((limit) => (
        <LimitField key={`${limit.key} ${generation}`} limit={limit} budget={budget} />
      ))}
      <MetricField
        label="Scored by"
        value={stated.metric ?? saved?.limits.metric ?? ""}
        onChange={(metric) => change({ metric: metric || (saved ? "" : null) })}
      />
    </div>
  );
}

function Saving({ budget, onChoose }: { budget: Budget; onChoose: (id: string) => void }) {
  const { saved, stated, limits } = budget;
  const project_id = useProject().id;
  const cache = useQueryClient();

  async function show(answer: Promise<{ data: { id: string } }>) {
    const { data } = await answer;
    await cache.invalidateQueries(budgetsQuery(project_id));
    onChoose(data.id);
  }
  const saveAs = async (name: string) =>
    show(
      createBudget({ path: { project_id }, body: { name, limits: await currentLimits(project_id, budget) } }),
    );
  const naming = (close: () => void) => (
    <FormDialog title="Save the budget" verb="Save" submit={(field) => saveAs(field("name"))} onClose={close}>
      <Input label="Name" name="name" required maxLength={200} hint="Everyone in this project can use it." />
    </FormDialog>
  );
  const path = { budget_id: saved?.id ?? "" };
  const update = async () =>
    show(changeBudget({ path, body: { limits: await currentLimits(project_id, budget) } }));
  return (
    <>
      {saved && BUDGET_FIELDS.some((key) => key in stated) && (
        <Action className="small" action={update}>
          Save changes
        </Action>
      )}
      <Opener className="small" disabled={!limits} dialog={naming}>
        Save as…
      </Opener>
      {saved && (
        <>
          <Rename
            name="the budget"
            current={saved.name}
            rename={(name) => changeBudget({ path, body: { name } })}
          />
          <Delete
            name={saved.name}
            warning="It goes for everyone in this project. Searches that were made for it stay."
            remove={() => deleteBudget({ path }).then(() => onChoose(""))}
          />
        </>
      )}
    </>
  );
}

function LimitField({ limit, budget }: { limit: Limit; budget: Budget }) {
  const { saved, limits, faults } = budget;
  const [stated] = useParameter(limit.key);
  const change = useChangeAddress();
  // The address follows the keys a moment late, so the field keeps its own text until a link or Back is followed.
  const [typed, setTyped] = useState<string>();
  const { key } = useLocation();
  const navigation = useNavigationType();
  const [seen, setSeen] = useState(key);
  if (key !== seen) {
    setSeen(key);
    if (navigation !== NavigationType.Replace) setTyped(undefined);
  }
  const text = typed ?? stated ?? (saved ? limitText(saved.limits, limit.key) : "");
  const fault = faults.find(({ path }) => path === limit.key)?.message;
  const read = limits && (limit.key === "latency" ? allowedTime(limits) : limits[limit.key]);
  // Without a unit, or with a comma, it could mean something else.
  const isUnclear = /,|\d\s*$/.test(text) && !(limit.key === "accuracy" && limits?.metric);
  const bound = limit.key !== "accuracy" ? "at most" : limits?.metric ? "at worst" : "at least";
  return (
    <TextField
      label={`${limit.title} ${bound}`}
      placeholder={`such as ${limit.example}`}
      maxLength={200}
      aria-invalid={Boolean(fault)}
      hint={
        fault
          ? `${fault[0]!.toUpperCase()}${fault.slice(1)}.`
          : read && isUnclear
            ? `Read as ${limit.show(read)}`
            : undefined
      }
      value={text}
      onChange={(now) => {
        setTyped(now);
        // An empty parameter lifts a saved limit.
        change({ [limit.key]: now || (saved ? "" : null) });
      }}
    />
  );
}
