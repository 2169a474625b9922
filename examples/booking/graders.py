"""Checks that need more than `assert`."""

from holodeck.lib.test_runner.code_grader import GraderContext, GraderResult


def gives_the_reference(context: GraderContext) -> GraderResult:
    """The customer is told the reference that the tool returned, and not one of the model's making."""
    references = [call.result for call in context.tool_invocations if call.name.endswith("book") and call.result]
    is_given = len(references) == 1 and references[0] in context.agent_response
    return GraderResult(score=float(is_given), reason=f"the tool returned {references}")
