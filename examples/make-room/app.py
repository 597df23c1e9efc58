"""A task list with one button that reaches a model. Start it with `make make-room`."""

import os
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Request
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from tasks import NewTask, Task, Tasks

from checkrein import Actor, Harness, InputError, NotAllowed, Result

HERE = Path(__file__).parent
SPLIT = "split"
ME = Actor("me")
"""This list has one user. With a sign-in, build the Actor from it and pass authenticated=True."""

TaskId = Annotated[int, InPath(ge=1, lt=2**63)]


def start() -> FastAPI:
    database = Path(os.environ.get("MAKE_ROOM_DB") or HERE / "tasks.db")
    return create_app(Harness.load(HERE / "checkrein.toml"), Tasks(database))


def create_app(harness: Harness, tasks: Tasks) -> FastAPI:
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(title="Make room", docs_url=None, redoc_url=None)

    def find(id: int) -> Task:
        if (task := tasks.get(id)) is None:
            raise HTTPException(404, "That task is no longer on the list.")
        return task

    @app.get("/api/list")
    async def read_list() -> dict[str, Any]:
        accepted = await harness.runs(actor=ME, name=SPLIT, status="done", last=20)
        listed = tasks.all()
        untouched = [
            {"title": task.title, "minutes": task.minutes} for task in listed if task.place and not task.put_off
        ]
        # A run's content is dropped when its time for an undo ends.
        splits = [{"run": run.run, **run.output} for run in reversed(accepted) if run.output]
        return {
            "tasks": [task.model_dump() | {"stuck": task.stuck, "divisible": task.divisible} for task in listed],
            "available": (await harness.available(SPLIT, actor=ME)).available,
            "splits": [split for split in splits if all(piece in untouched for piece in split["pieces"])],
        }

    @app.post("/api/tasks", status_code=201)
    def add(task: NewTask) -> Task:
        return tasks.add(task)

    @app.post("/api/tasks/{id}/put-off")
    def put_off(id: TaskId) -> Task:
        tasks.put_off(id)
        return find(id)

    @app.delete("/api/tasks/{id}")
    def finish(id: TaskId) -> None:
        tasks.finish(id)

    @app.post("/api/tasks/{id}/suggest")
    async def suggest(id: TaskId) -> dict[str, Any]:
        if not (task := find(id)).stuck:
            raise HTTPException(409, "Only a task that was put off three times can be split.")
        result = await harness.suggest(SPLIT, task.model_dump(), actor=ME)
        if result.status in ("rejected", "refused", "failed"):
            raise HTTPException(502, f"The model gave nothing usable, so the task is untouched. {result.reason}")
        require(result, "suggested")
        return {"run": result.run, "grant": result.grant, **result.output}

    @app.post("/api/tasks/{id}/accept")
    async def accept(id: TaskId, grant: Annotated[str, Body()], pieces: Annotated[Any, Body()]) -> dict[str, str]:
        # Checkrein checks the edited pieces, and refuses a grant for another task or capability.
        result = await harness.accept(grant, actor=ME, edit={"pieces": pieces}, subject=id, name=SPLIT, deps=tasks)
        if result.cause == "rules":
            raise InputError(result.reason)
        require(result, "done")
        return {"run": result.run}

    @app.post("/api/runs/{run}/drop")
    async def drop(run: str) -> None:
        await harness.cancel(run, actor=ME)

    @app.post("/api/runs/{run}/undo")
    async def undo(run: str) -> None:
        require(await harness.undo(run, actor=ME, deps=tasks), "undone")

    @app.get("/manifest.json")
    async def manifest() -> Any:
        return await harness.manifest(SPLIT)

    @app.exception_handler(InputError)
    @app.exception_handler(NotAllowed)
    def refused(request: Request, error: Exception) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422 if isinstance(error, InputError) else 409)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"detail": " ".join(f"{e['loc'][-1]!a}: {e['msg']}." for e in error.errors())}, 422)

    app.mount("/", StaticFiles(directory=HERE / "page", html=True))
    return app


def require(result: Result, status: str) -> None:
    if result.status != status:
        raise HTTPException(409, result.reason)
