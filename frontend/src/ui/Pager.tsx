import { Navigate } from "react-router";
import { PAGE_SIZE } from "../api/queries";
import { useChangeAddress, usePage } from "./address";

export function Pager({ total }: { total: number }) {
  const page = usePage();
  const change = useChangeAddress();
  const pages = Math.max(1, Math.ceil(total / PAGE_SIZE));
  if (page > pages) return <Navigate to={`?page=${pages}`} replace />;
  if (pages === 1) return null;
  return (
    <nav className="pager" aria-label="Pages">
      {page > 1 && (
        <button className="small" onClick={() => change({ page: String(page - 1) })}>
          Newer
        </button>
      )}
      Page {page} of {pages}
      {page < pages && (
        <button className="small" onClick={() => change({ page: String(page + 1) })}>
          Older
        </button>
      )}
    </nav>
  );
}
