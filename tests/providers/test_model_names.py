import pytest

from proxy.providers.profiles import BUILT_IN, match


@pytest.mark.parametrize(
    ("profile", "models"),
    [
        ("gpt-5.6", "databricks-gpt-5-6-luna system.ai.gpt-6-2-sol gpt-daybreak-red-latest daybreak-blue-latest"),
        ("gpt-5.6", "us.openai.gpt-daybreak-blue-5.6-sol gpt-5.10"),
        ("gpt-5.5", "gpt-5.5 gpt-5.5-pro-2026-04-23 databricks-gpt-5-5"),
        ("gpt", "gpt-5-2025-08-07 databricks-gpt-5-4-mini gpt-35-turbo ft:o4-mini:acme openai-o3 o1"),
        ("claude-5.5", "claude-opus-latest claude-fable-latest databricks-claude-sonnet-5-5"),
        ("claude-5.5", "claude-saga claude-saga-1 us.anthropic.claude-saga-1-2-v1:0 claude-epic-preview"),
        ("claude", "claude-instant-1.2 claude-2.1 claude-sonnet-4-5"),
        ("claude-opus-4.5", "claude-4.5-opus claude-opus-4-6@20260205"),
        ("claude-4.6", "claude-4.6-sonnet claude-sonnet-5"),
        ("claude-haiku-4.5", "claude-4.5-haiku claude-haiku-4-5-20251001"),
        ("claude-haiku-3.5", "us.anthropic.claude-3-5-haiku-20241022-v1:0"),
        ("claude", "claude-3-7-sonnet-latest claude-4.5-sonnet claude-opus-4-20250514"),
        ("gemini-2.5", "gemini-2.5-pro databricks-gemini-2-5-flash"),
        ("gemini", "google/gemini-3.5-flash gemini-flash-latest"),
    ],
)
def test_a_model_is_known_however_its_host_spells_it(profile, models):
    for model in models.split():
        assert match(list(BUILT_IN.values()), model, "chat") is BUILT_IN[profile], model


def test_any_model_of_geminis_own_api_is_treated_as_gemini():
    assert match(list(BUILT_IN.values()), "tunedModels/mine", "gemini").placement == "inline"
    assert match(list(BUILT_IN.values()), "tunedModels/mine", "chat") is None
