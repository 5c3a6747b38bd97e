import { useQuery } from "@tanstack/react-query";
import { FolderPlus } from "lucide-react";
import { use } from "react";
import { Navigate, Outlet, useNavigate, useParams } from "react-router";
import { createProject } from "../api/generated";
import { projectQuery, projectsQuery } from "../api/queries";
import { Input } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Empty, Loading } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { CurrentProject } from "./current";

export function NewProject({ onClose }: { onClose: () => void }) {
  const navigate = useNavigate();
  async function create(field: (name: string) => string) {
    const { data } = await createProject({
      body: { name: field("name"), description: field("description") },
    });
    await navigate(`/projects/${data.id}`);
  }
  return (
    <FormDialog title="New project" verb="Create" submit={create} onClose={onClose}>
      <Input label="Name" name="name" required />
      <Input label="Description" name="description" placeholder="Optional" />
    </FormDialog>
  );
}

/** Leads to the project last seen. */
export function Home() {
  const project = use(CurrentProject);
  const query = useQuery(projectsQuery);
  if (project) return <Navigate to={`/projects/${project.id}`} replace />;
  return (
    <Loaded query={query} what="projects">
      {() => (
        <Empty icon={FolderPlus} title="You are in no project yet" heading>
          <p>
            A project holds models, data sets and builds. Make one, or ask an editor to add you to theirs.
          </p>
          <Opener className="primary" dialog={(close) => <NewProject onClose={close} />}>
            New project
          </Opener>
        </Empty>
      )}
    </Loaded>
  );
}

export function InProject() {
  const project = use(CurrentProject);
  const query = useQuery({ ...projectQuery(useParams().projectId!), enabled: false });
  if (project) return <Outlet key={project.id} />;
  return (
    <Loaded query={query} what="project" page>
      {() => <Loading />}
    </Loaded>
  );
}
