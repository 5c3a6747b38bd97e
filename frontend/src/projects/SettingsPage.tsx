import { changeProject, deleteProject } from "../api/generated";
import { PageTitle } from "../shell/PageHeader";
import { Card } from "../ui/Card";
import { Facts } from "../ui/Facts";
import { Input } from "../ui/Fields";
import { date, label } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Delete } from "../ui/Manage";
import { Opener } from "../ui/Opener";
import { ForEditors, useLeaveProject, useProject } from "./current";
import { Members } from "./Members";

export function SettingsPage() {
  const project = useProject();
  const leave = useLeaveProject();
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
            remove={() => deleteProject({ path }).then(leave)}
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
