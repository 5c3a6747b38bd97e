"""Serves the built UI."""

from pathlib import Path, PurePosixPath

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

STATIC = Path(__file__).parent / "static"


class SinglePage(StaticFiles):
    """Answers with the file asked for, or else with the page, whose own router reads the path."""

    def __init__(self, folder: Path) -> None:
        super().__init__(directory=folder, check_dir=False)
        self._index = folder / "index.html"

    async def check_config(self) -> None:
        """The API works without a built UI."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        top = PurePosixPath(path).parts[:1]
        if top == ("api",):
            raise HTTPException(404, "There is no such call. /api/v1/openapi.json lists them all.")
        if not self._index.is_file():
            raise HTTPException(404, 'The UI is not built. Run "make ui" in the checkout.')
        try:
            response = await super().get_response(path, scope)
        except HTTPException as error:
            if error.status_code != 404 or top == ("assets",):
                raise
            response = await super().get_response(self._index.name, scope)
        # An asset's name holds a hash of its content.
        response.headers["Cache-Control"] = (
            "max-age=31536000, immutable" if top == ("assets",) else "no-cache"
        )
        return response
