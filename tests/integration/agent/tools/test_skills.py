from tests.support.agent_runs import SECRET, dump_stored_text
from tests.support.servers import create_tool_call


def test_the_skill_tools_load_read_and_run_a_skill(deployment, run_agent_file, model):
    directory = "agents/_config/skills/review"
    deployment.write_file(
        f"{directory}/SKILL.md", "---\ndescription: Reviews code\n---\nReview $0 with ${SKILL_DIR}."
    )
    deployment.write_file(f"{directory}/references/rules.md", "Be kind.")
    deployment.write_file(f"{directory}/scripts/count.py", "import sys; print(sys.argv[1:])")
    script = [
        create_tool_call("skill_use", skill_name="review", arguments="a.py"),
        create_tool_call("skill_read_file", skill_name="review", file_path="references/rules.md"),
        create_tool_call(
            "skill_run_script", skill_name="review", script_name="count.py", script_args="'a b' $(id)"
        ),
        create_tool_call("skill_read_file", skill_name="review", file_path="../../../mine.md"),
    ]
    run_agent_file("skills: review", script=script)
    assert "Skill review: Reviews code" in model.instructions
    assert model.results == [
        f"Review a.py with {deployment.workspace / directory}.",
        "Be kind.",
        "Exit code 0\n['a b', '$(id)']\n",
        "ERROR: The skill has no file ../../../mine.md.",
    ]


def test_a_trigger_without_a_file_can_use_a_skill(deployment, agent, model):
    deployment.write_env(**model.settings, SHOP_TOKEN=SECRET)
    deployment.write_file(
        "agents/_config/skills/pay/SKILL.md", "---\ndescription: Pays\n---\nUse ${SHOP_TOKEN}."
    )
    assert agent(create_tool_call("skill_use", skill_name="pay"), skills=["pay"]) == [f"Use {SECRET}."]
    assert "Skill pay: Pays" in model.instructions
    assert SECRET not in dump_stored_text(deployment)
