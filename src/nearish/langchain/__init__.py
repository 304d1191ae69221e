"""A LangChain vector store over an index. See docs/integrations.md."""

from nearish.extras import require

require("langchain_core", extra="langchain", purpose="nearish.langchain")

from nearish.langchain.store import NearishVectorStore  # noqa: E402

__all__ = ["NearishVectorStore"]
