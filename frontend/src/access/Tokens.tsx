import { useQuery } from "@tanstack/react-query";
import { revokeToken, type TokenItem, type UserItem } from "../api/generated";
import { userTokensQuery } from "../api/queries";
import { Dialog } from "../ui/Dialog";
import { date } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Delete } from "../ui/Manage";
import { type Column, Table } from "../ui/Table";

const COLUMNS: Column<TokenItem>[] = [
  { title: "Name", kind: "name", cell: (token) => <strong>{token.name}</strong> },
  { title: "Made", cell: (token) => date(token.created_at) },
  { title: "Expires", cell: (token) => (token.expires_at ? date(token.expires_at) : "Never") },
  {
    title: "Actions",
    kind: "actions",
    cell: ({ id, name }) => (
      <Delete
        verb="Revoke"
        name={name}
        warning="Whatever uses it is refused from now on."
        remove={() => revokeToken({ path: { token_id: id } })}
      />
    ),
  },
];

export function TokenTable({ tokens }: { tokens: TokenItem[] }) {
  return <Table label="API tokens" columns={COLUMNS} rows={tokens} rowKey={(token) => token.id} />;
}

/** For an administrator. */
export function UserTokens({ user, onClose }: { user: UserItem; onClose: () => void }) {
  return (
    <Dialog title={`API tokens of ${user.name}`} onClose={onClose} wide>
      <Loaded query={useQuery(userTokensQuery(user.id))} what="tokens">
        {({ items }) =>
          items.length > 0 ? (
            <div className="card">
              <TokenTable tokens={items} />
            </div>
          ) : (
            <p className="muted">They have none.</p>
          )
        }
      </Loaded>
      <footer>
        <button onClick={onClose}>Close</button>
      </footer>
    </Dialog>
  );
}
