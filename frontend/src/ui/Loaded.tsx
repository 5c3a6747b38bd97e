import type { UseQueryResult } from "@tanstack/react-query";
import { SearchX } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { isGone } from "../api/connect";
import { Empty, Failure, Loading } from "./Messages";

interface LoadedProps<Data> {
  query: UseQueryResult<Data>;
  /** Completes "Could not load the ...". */
  what: string;
  /** The whole page is about it. */
  page?: boolean;
  children: (data: Data) => ReactNode;
}

/** Shows a query's answer once it has come. If asking again fails, the last answer stays under the error. */
export function Loaded<Data>({ query, what, page, children }: LoadedProps<Data>) {
  if (query.isPending) return <Loading />;
  if (page && isGone(query.error)) {
    return (
      <Empty icon={SearchX} title={`There is no such ${what}`} heading>
        <p>It has been deleted, or you are not a member of {what === "project" ? "it" : "its project"}.</p>
        <Link to="/">Go to the models</Link>
      </Empty>
    );
  }
  return (
    <>
      {query.error && (
        <Failure title={`Could not load the ${what}`} message={query.error.message}>
          <button onClick={() => void query.refetch()}>Try again</button>
        </Failure>
      )}
      {query.data !== undefined && children(query.data)}
    </>
  );
}
