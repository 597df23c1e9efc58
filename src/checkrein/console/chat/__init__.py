"""Conversations over HTTP: Checkrein's own events, Vercel AI SDK's UI message stream, and AG-UI."""

from fastapi import APIRouter

from checkrein.console.chat import ag_ui, ai_sdk, native

router = APIRouter()
for _protocol in (native, ai_sdk, ag_ui):
    router.include_router(_protocol.router)
