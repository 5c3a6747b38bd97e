import { useQuery } from "@tanstack/react-query";
import { KeyRound, Plus } from "lucide-react";
import { useState } from "react";
import { changePassword, createToken, type NewToken } from "../api/generated";
import { tokensQuery } from "../api/queries";
import { renewSession, useUser } from "../api/session";
import { PageTitle } from "../shell/PageHeader";
import { Card } from "../ui/Card";
import { Copyable } from "../ui/Copy";
import { Input } from "../ui/Fields";
import { FormDialog } from "../ui/FormDialog";
import { Loaded } from "../ui/Loaded";
import { Empty } from "../ui/Messages";
import { Opener } from "../ui/Opener";
import { NewPassword } from "./NewPassword";
import { TokenTable } from "./Tokens";

export function AccountPage() {
  const user = useUser();
  return (
    <div className="stack narrow">
      <PageTitle title="Account" about={`You are ${user.name}${user.admin ? ", an administrator" : ""}.`} />
      <Password />
      <Tokens />
    </div>
  );
}

function Password() {
  const { has_password: known } = useUser();
  const [changed, setChanged] = useState(false);
  const title = known ? "Change the password" : "Set a password";

  async function change(field: (name: string) => string) {
    await changePassword({ body: { current: field("current"), new: field("password") } });
    await renewSession();
    setChanged(true);
  }

  const dialog = (close: () => void) => (
    <FormDialog title={title} verb="Save" submit={change} onClose={close}>
      {known && (
        <Input
          label="Current password"
          name="current"
          type="password"
          autoComplete="current-password"
          required
        />
      )}
      <NewPassword />
    </FormDialog>
  );
  const state = known
    ? "You can sign in with your name and password."
    : "Without one, you need a token to sign in.";
  return (
    <Card
      title="Password"
      aside={
        <Opener className="small" dialog={dialog}>
          {title}
        </Opener>
      }
    >
      <p className="muted" role="status">
        {changed && "Saved. "}
        {state}
      </p>
    </Card>
  );
}

function Tokens() {
  const query = useQuery(tokensQuery);
  const [made, setMade] = useState<NewToken>();

  async function create(field: (name: string) => string) {
    setMade((await createToken({ body: { name: field("name"), days: Number(field("days")) || null } })).data);
  }

  const dialog = (close: () => void) => (
    <FormDialog title="New API token" verb="Create" submit={create} onClose={close}>
      <Input label="Name" name="name" placeholder="What it is for, such as CI" required />
      <Input label="Days until it expires" name="days" type="number" min={1} max={3650} placeholder="Never" />
    </FormDialog>
  );
  const aside = (
    <Opener className="small" dialog={dialog}>
      <Plus aria-hidden /> New token
    </Opener>
  );
  return (
    <Card title="API tokens" aside={aside} flush>
      <Loaded query={query} what="tokens">
        {({ items }) => (
          <>
            {made && items.some(({ id }) => id === made.id) && (
              <div className="card-body stack">
                <p>
                  Copy <strong>{made.name}</strong> now. The server keeps only its hash, so it cannot be shown
                  again.
                </p>
                <Copyable label="New token" text={made.token} />
              </div>
            )}
            {items.length > 0 ? (
              <TokenTable tokens={items} />
            ) : (
              <Empty icon={KeyRound} title="No tokens">
                <p>A token lets a script or a CI job do all that you can.</p>
              </Empty>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
