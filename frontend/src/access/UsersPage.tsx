import { useMutation, useQuery } from "@tanstack/react-query";
import { Lock, UserPlus } from "lucide-react";
import { useState } from "react";
import { changeUser, createUser, deleteUser, type UserItem } from "../api/generated";
import { usersQuery } from "../api/queries";
import { useUser } from "../api/session";
import { PageTitle } from "../shell/PageHeader";
import { Check, Input } from "../ui/Fields";
import { date } from "../ui/format";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { Empty, Failure } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { type Column, Table } from "../ui/Table";
import { NewPassword } from "./NewPassword";
import { UserTokens } from "./Tokens";

export function UsersPage() {
  return useUser().admin ? (
    <Users />
  ) : (
    <Empty icon={Lock} title="Only an administrator manages users" heading />
  );
}

function Users() {
  const me = useUser();
  const query = useQuery(usersQuery);
  const { mutate: toggleAdmin, error } = useMutation({
    mutationFn: (user: UserItem) => changeUser({ path: { user_id: user.id }, body: { admin: !user.admin } }),
  });

  const columns: Column<UserItem>[] = [
    {
      title: "Name",
      kind: "name",
      cell: (user) => (
        <>
          <strong>{user.name}</strong> {user.id === me.id && <span className="tag">you</span>}
        </>
      ),
    },
    {
      title: "Administrator",
      cell: (user) => (
        <input
          type="checkbox"
          aria-label={`${user.name} is an administrator`}
          checked={user.admin}
          disabled={user.id === me.id}
          onChange={() => toggleAdmin(user)}
        />
      ),
    },
    { title: "Added", cell: (user) => <span className="muted">{date(user.created_at)}</span> },
    { title: "Actions", kind: "actions", cell: (user) => user.id !== me.id && <Actions user={user} /> },
  ];
  return (
    <div className="stack narrow">
      <PageTitle title="Users" about="A user sees only the projects of which they are a member.">
        <Opener className="primary" dialog={(close) => <NewUser onClose={close} />}>
          <UserPlus aria-hidden /> New user
        </Opener>
      </PageTitle>
      {error && <Failure title="The user was not changed" message={error.message} />}
      <Loaded query={query} what="users">
        {({ items }) => (
          <div className="card">
            <Table label="Users" columns={columns} rows={items} rowKey={(user) => user.id} />
          </div>
        )}
      </Loaded>
    </div>
  );
}

function Actions({ user }: { user: UserItem }) {
  const path = { user_id: user.id };
  const reset = (close: () => void) => (
    <FormDialog
      title={`A new password for ${user.name}`}
      verb="Save"
      submit={(field) => changeUser({ path, body: { password: field("password") } })}
      onClose={close}
    >
      <NewPassword />
    </FormDialog>
  );
  return (
    <span className="row">
      <Opener className="small" dialog={(close) => <UserTokens user={user} onClose={close} />}>
        Tokens
      </Opener>
      <Opener className="small" dialog={reset}>
        Reset password
      </Opener>
      <Delete
        name={user.name}
        warning="Their tokens stop working. Their projects stay."
        remove={() => deleteUser({ path })}
      />
    </span>
  );
}

function NewUser({ onClose }: { onClose: () => void }) {
  const [admin, setAdmin] = useState(false);
  return (
    <FormDialog
      title="New user"
      verb="Create"
      submit={(field) => createUser({ body: { name: field("name"), password: field("password"), admin } })}
      onClose={onClose}
    >
      <Input label="User name" name="name" hint="Letters, digits and . _ @ + -" required />
      <NewPassword label="Password" />
      <Check checked={admin} onChange={setAdmin} hint="Manages users, and is an editor in every project.">
        Administrator
      </Check>
    </FormDialog>
  );
}
