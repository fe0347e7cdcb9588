import yaml
from hypothesis import given
from hypothesis import strategies as st

from bot0_dagster.agent_files.yaml_loader import load_yaml

YAML_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.text(max_size=3), children, max_size=3)
    ),
    max_leaves=15,
)


@given(YAML_VALUES)
def test_yaml_with_aliases_within_the_limits_loads_unchanged(value):
    assert load_yaml(yaml.safe_dump([value, value]))[1] == [value, value]
