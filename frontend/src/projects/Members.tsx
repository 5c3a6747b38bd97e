import { useQuery } from "@tanstack/react-query";
import { UserPlus } from "lucide-react";
import { useState } from "react";
import { addMember, type MemberItem, removeMember, setMember } from "../api/generated";
import { membersQuery } from "../api/queries";
import { useUser } from "../api/session";
import { Action } from "../ui/Actions";
import { Card } from "../ui/Card";
import { type Choices, Input, Options, SelectField } from "../ui/Fields";
import { label } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Opener } from "../ui/Opener";
import { type Column, Table } from "../ui/Table";
import { useCanEdit, useLeaveProject, useProject } from "./current";

type Role = MemberItem["role"];

const ROLES: Choices = [
  ["viewer", "Viewer"],
  ["editor", "Editor"],
];

export function Members() {
  const canEdit = useCanEdit();
  const query = useQuery(membersQuery(useProject().id));
  const columns: Column<MemberItem>[] = [
    { title: "User", kind: "name", cell: (member) => <strong>{member.name}</strong> },
    {
      title: "Role",
      cell: (member) => (canEdit ? <RoleChoice key={member.role} {...member} /> : label(member.role)),
    },
    { title: "Actions", kind: "actions", cell: ({ name }) => canEdit && <Remove name={name} /> },
  ];
  const aside = canEdit && (
    <Opener className="small" dialog={(close) => <AddMember onClose={close} />}>
      <UserPlus aria-hidden /> Add a member
    </Opener>
  );
  return (
    <Card title="Members" aside={aside} flush>
      <Loaded query={query} what="members">
        {(members) => (
          <Table label="Members" columns={columns} rows={members} rowKey={(member) => member.name} />
        )}
      </Loaded>
    </Card>
  );
}

/** An administrator is an editor in every project, and so has no rights to lose in one. */
function useIsOwnAccess(name: string): boolean {
  const user = useUser();
  return user.name === name && !user.admin;
}

/** An arrow key changes a list's value, so the choice counts only once it is saved. */
function RoleChoice({ name, role }: MemberItem) {
  const { id: project_id } = useProject();
  const [chosen, choose] = useState(role);
  const save = () => setMember({ path: { project_id, name }, body: { role: chosen } });
  const confirm = (close: () => void) => (
    <FormDialog title="Become a viewer?" verb="Become a viewer" submit={save} onClose={close}>
      <p>You can then change nothing in this project. Only another editor can give you your role back.</p>
    </FormDialog>
  );
  const saving = useIsOwnAccess(name) ? (
    <Opener className="small primary" dialog={confirm}>
      Save
    </Opener>
  ) : (
    <Action className="small primary" action={save}>
      Save
    </Action>
  );
  return (
    <span className="row">
      <select
        aria-label={`Role of ${name}`}
        value={chosen}
        onChange={({ target }) => choose(target.value as Role)}
      >
        <Options choices={ROLES} />
      </select>
      {chosen !== role && saving}
    </span>
  );
}

function Remove({ name }: { name: string }) {
  const { id: project_id } = useProject();
  const isOwn = useIsOwnAccess(name);
  const leave = useLeaveProject();

  async function remove() {
    await removeMember({ path: { project_id, name } });
    if (isOwn) await leave();
  }

  const warning = isOwn
    ? "That is you. You lose access to this project until another editor adds you again."
    : "They lose access to this project. What they added stays.";
  return <Delete verb="Remove" name={name} warning={warning} remove={remove} />;
}

function AddMember({ onClose }: { onClose: () => void }) {
  const { id: project_id } = useProject();
  const [role, setRole] = useState("viewer");
  return (
    <FormDialog
      title="Add a member"
      verb="Add"
      submit={(field) =>
        addMember({ path: { project_id }, body: { name: field("name"), role: role as Role } })
      }
      onClose={onClose}
    >
      <Input label="User name" name="name" required />
      <SelectField
        label="Role"
        hint="A viewer sees and downloads everything. An editor also adds, builds, deletes and manages members."
        choices={ROLES}
        value={role}
        onChange={setRole}
      />
    </FormDialog>
  );
}
