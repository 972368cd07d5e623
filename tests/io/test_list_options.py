import pytest

from vrd.io.list_options import parse_list_option


@pytest.mark.parametrize("values", [["dog,hard hat"], ["dog", "hard hat"], [" dog, ,", "", "hard hat ,"]])
def test_comma_separated_and_repeated_values_are_equivalent(values):
    assert parse_list_option(values) == ["dog", "hard hat"]
