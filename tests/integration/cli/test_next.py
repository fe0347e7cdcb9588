"""`bot0 next`."""


def test_times_are_printed_with_their_offsets(deployment):
    options = ["--timezone", "America/New_York", "--after", "2027-11-06T12:00", "-n", 2]
    assert deployment.run_json("next", "30 1 * * *", *options) == [
        "2027-11-07T01:30:00-04:00",
        "2027-11-08T01:30:00-05:00",
    ]


def test_invalid_arguments_are_named(deployment):
    assert "that date never comes" in deployment.get_error("next", "0 0 30 2 *")
    assert "--after must be an ISO time" in deployment.get_error("next", "@daily", "--after", "tomorrow")
