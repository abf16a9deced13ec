from tests.docs.flag_reference import PAGE, render


def test_the_flag_reference_is_what_the_commands_give():
    assert PAGE.read_text() == render(), "run `make docs`"
