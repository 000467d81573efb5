import pytest

from tests.data.reader.builders import SENSORS, read_text


@pytest.mark.parametrize(
    ("text", "positions"),
    [
        ("t,A (°C),B (°F)|0,20,68", SENSORS),
        ("t,A_degC,B_degF|0,20,68", {"A_degC": 0, "B_degF": 5}),
        ('t,"T, °C (S/N: 1)","T, °F (S/N: 2)"|0,20,68', {"T, °C (S/N: 1)": 0, "T, °F (S/N: 2)": 5}),
        ('TOA5,site|t,A,B|TS,Deg C,Deg F|"",Avg,Avg|0,20,68', SENSORS),
        (",°C,°F|t,A,B|0,20,68", SENSORS),
        ("t,A,Unit,B,Unit|0,20,C,68,F", SENSORS),
        ("x,t,value,Einheit|0,0,20,Celsius|5,0,68,Fahrenheit", None),
    ],
)
def test_mixed_units_require_units_argument(text, positions):
    with pytest.raises(ValueError, match="units="):
        read_text(text, positions=positions)
    units = {"°C": 1, "°F": lambda f: (f - 32) / 1.8}
    assert read_text(text, positions=positions, units=units)["value"].tolist() == [20, 20]


@pytest.mark.parametrize("names", [("T (5 cm)", "T (10 cm)"), ("Probe B", "Probe C"), ("a_m", "b")])
def test_other_heading_suffixes_are_not_units(names):
    assert (
        len(
            read_text(
                f"t,{','.join(names)}|0,20,21", positions=dict(zip(names, [0, 5], strict=True))
            )
        )
        == 2
    )


@pytest.mark.parametrize(
    "text",
    [
        "x,y,t,value|m,ft,d,mg/L|0,0,1,2",
        "x,t,value,sd|m,d,mg/L,%|0,1,2,5",
        "x,t,result,units,limit,limit units|0,1,ND,mg/L,5,ug/L",
    ],
)
def test_related_columns_must_share_a_unit(text):
    with pytest.raises(ValueError, match="different units"):
        read_text(text)


def test_conversion_scales_sigma_without_offset():
    table = read_text("x,t,value (°F),sd|0,1,68,0.9", units={"°F": lambda f: (f - 32) / 1.8})
    assert table.loc[0, ["value", "sigma"]].tolist() == pytest.approx([20, 0.5])


def test_limit_is_converted_from_its_own_unit():
    text = "x,t,result,unit,RL,RL unit|0,1,2.5,mg/L,0.1,mg/L|0,2,ND,,50,ug/L"
    with pytest.raises(ValueError, match=r"\['mg/L', 'ug/L'\].*units="):
        read_text(text)
    assert read_text(text, units={"mg/L": 1000, "ug/L": 1})["value"].tolist() == [2500, 50]


@pytest.mark.parametrize("title", ["TOA5,C,CR1000,1031", "Station,C"])
def test_title_is_not_a_row_of_units(title):
    assert len(read_text(f"{title}|t,A,B|TS,Deg C,Deg C|0,8.1,6.2", positions=SENSORS)) == 2


def test_labelled_row_of_units_above_the_header_is_used():
    with pytest.raises(ValueError, match="units="):
        read_text("Einheit,°C,°F|t,A,B|0,20,68", positions=SENSORS)


def test_error_spells_units_as_the_headings_do():
    with pytest.raises(ValueError, match=r"\['mg/L', 'pCi/L'\]"):
        read_text("t,A (mg/L),B (pCi/L)|0,1,2", positions=SENSORS)


@pytest.mark.parametrize(("limit_unit", "sigma"), [("MG/L", 0.1), ("ug/L", 0.0002)])
def test_sigma_of_a_non_detect_applies_only_in_the_unit_of_its_limit(limit_unit, sigma):
    text = f"x,t,result (mg/L),sd,RL ({limit_unit})|0,1,ND,0.1,0.6"
    table = read_text(text, units={"mg/L": 1, "ug/L": 0.001})
    assert table["sigma"][0] == pytest.approx(sigma)
