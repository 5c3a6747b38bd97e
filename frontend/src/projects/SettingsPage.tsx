import { useMutation, useQuery } from "@tanstack/react-query";
import { UserPlus } from "lucide-react";
import { useState } from "react";
import { useNavigate } from "react-router";
import { changeProject, deleteProject, type MemberItem, removeMember, setMember } from "../api/generated";
import { membersQuery } from "../api/queries";
import { PageTitle } from "../shell/PageHeader";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { type Choices, Input, Options, SelectField } from "../ui/Fields";
import { date, label } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Failure } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { type Column, Table } from "../ui/Table";
import { ForEditors, useCanEdit, useProject } from "./current";

type Role = MemberItem["role"];

const ROLES: Choices = [
  ["viewer", "Viewer"],
  ["editor", "Editor"],
];

export function SettingsPage() {
  const project = useProject();
  const navigate = useNavigate();
  const path = { project_id: project.id };

  const edit = (close: () => void) => (
    <FormDialog
      title="Edit the project"
      verb="Save"
      submit={(field) =>
        changeProject({ path, body: { name: field("name"), description: field("description") } })
      }
      onClose={close}
    >
      <Input label="Name" name="name" defaultValue={project.name} required />
      <Input label="Description" name="description" defaultValue={project.description} />
    </FormDialog>
  );

  return (
    <div className="stack narrow">
      <PageTitle title="Settings" about="Who can see and change this project.">
        <ForEditors>
          <Delete
            name={project.name}
            warning="All its models, data sets, builds and runs are deleted for good."
            remove={() => deleteProject({ path }).then(() => navigate("/", { flushSync: true }))}
          >
            Delete project
          </Delete>
        </ForEditors>
      </PageTitle>
      <Card
        title="Project"
        aside={
          <ForEditors>
            <Opener className="small" dialog={edit}>
              Edit
            </Opener>
          </ForEditors>
        }
      >
        <Facts
          facts={[
            ["Name", project.name],
            ["Description", project.description || <span className="muted">None</span>],
            ["Made", date(project.created_at)],
            ["Your role", label(project.role)],
          ]}
        />
      </Card>
      <Members />
    </div>
  );
}

function Members() {
  const { id: project_id } = useProject();
  const canEdit = useCanEdit();
  const query = useQuery(membersQuery(project_id));
  const { mutate, error } = useMutation({
    mutationFn: ({ name, role }: MemberItem) => setMember({ path: { project_id, name }, body: { role } }),
  });

  const columns: Column<MemberItem>[] = [
    { title: "User", kind: "name", cell: (member) => <strong>{member.name}</strong> },
    {
      title: "Role",
      cell: ({ name, role }) =>
        canEdit ? (
          <select
            aria-label={`Role of ${name}`}
            value={role}
            onChange={({ target }) => mutate({ name, role: target.value as Role })}
          >
            <Options choices={ROLES} />
          </select>
        ) : (
          label(role)
        ),
    },
    {
      title: "Actions",
      kind: "actions",
      cell: ({ name }) =>
        canEdit && (
          <Delete
            verb="Remove"
            name={name}
            warning="They lose access to this project. What they added stays."
            remove={() => removeMember({ path: { project_id, name } })}
          />
        ),
    },
  ];
  const aside = canEdit && (
    <Opener className="small" dialog={(close) => <AddMember onClose={close} />}>
      <UserPlus aria-hidden /> Add a member
    </Opener>
  );
  return (
    <Card title="Members" aside={aside} flush>
      {error && <Failure title="The role was not changed" message={error.message} />}
      <Loaded query={query} what="members">
        {(members) => (
          <Table label="Members" columns={columns} rows={members} rowKey={(member) => member.name} />
        )}
      </Loaded>
    </Card>
  );
}

function AddMember({ onClose }: { onClose: () => void }) {
  const { id: project_id } = useProject();
  const [role, setRole] = useState("viewer");
  return (
    <FormDialog
      title="Add a member"
      verb="Add"
      submit={(field) =>
        setMember({ path: { project_id, name: field("name").trim() }, body: { role: role as Role } })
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
