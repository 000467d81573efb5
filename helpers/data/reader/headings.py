"""Column headings: the role and the unit that each one states."""

import re
import unicodedata

HEADINGS_BY_ROLE = {
    "x": "x easting east xcoord xcoordinate xpos xposition position distance depth z",
    "y": "y northing north ycoord ycoordinate ypos yposition",
    "t": "t time date datetime timestamp sampledate samplingdate datesampled collectiondate "
    "sampledatetime sampletime datetimeend timestampstart elapsed elapsedtime seconds minutes "
    "hours days years sampledt activitystartdate",
    "time_of_day": "timeofday sampletm activitystarttime activitystarttimetime",
    "time_zone": "timezone tz tzcd utcoffset samplestarttimedatumcd activitystarttimezone "
    "activitystarttimetimezonecode",
    "year": "year yr yyyy",
    "month": "month mo",
    "day": "day dd doy dayofyear",
    "hour": "hour hr hh",
    "minute": "minute min",
    "second": "second sec",
    "value": "value result resultvalue reading measurement concentration conc c temperature temp u "
    "resultva resultmeasure resultmeasurevalue",
    "sigma": "sigma sd std stdev stddev standarddeviation stderr standarderror uncertainty",
    "well": "well wellname wellid wellno bore borehole detector sensor sensorid probe thermometer "
    "station stationid location locationid site siteid siteno name id locationidentifier "
    "monitoringlocationidentifier",
    "flag": "flag flags qualifier qualifiers qual labqualifier resultqualifier remarkcode "
    "censored nondetect nd detected detect detectflag remarkcd measurequalifiercode "
    "resultmeasurequalifiercode resultdetectionconditiontext resultresultdetectioncondition",
    "limit": "limit detectionlimit reportinglimit lod loq dl mdl rl detectionlimitmeasurea "
    "detectionquantitationlimitmeasuremeasurevalue",
    "unit": "unit units resultunit resultunits uom resultmeasureunit resultmeasuremeasureunitcode",
    "constituent": "constituent analyte parameter compound chemical substance species "
    "contaminant determinand variable pollutant characteristic param chem cas fraction matrix parm",
    "longitude": "longitude long lon lng longitudemeasure locationlongitude "
    "activitylocationlongitudemeasure",
    "latitude": "latitude lat latitudemeasure locationlatitude activitylocationlatitudemeasure",
}
ROLE_BY_HEADING = {name: role for role, names in HEADINGS_BY_ROLE.items() for name in names.split()}
# These have the lowest priority for their role: `x` overrides `depth`, and `well` overrides `id`.
GENERIC_HEADINGS = {
    "position",
    "distance",
    "depth",
    "z",
    "location",
    "site",
    "siteid",
    "name",
    "id",
}

CONCENTRATION_UNIT = (
    r"[munpk]?(?:g|mol|eq|bq|ci)(?:[/_ .·]| per )(?:[md]?l|k?g|c?m-?3)|[munp]gl|pp[mbt]"
)
TEMPERATURE_UNIT = r"(?:[°*] ?|deg(?:rees?)?[ _.]?|o)[cfk]|celsius|fahrenheit|kelvin"
VALUE_UNIT = rf"(?:{CONCENTRATION_UNIT})(?:-1)?(?: as \w+)?|{TEMPERATURE_UNIT}|[mu]s/c?m|%"
UNIT = rf"{VALUE_UNIT}|[mck]?m|met(?:er|re)s|ft|feet|m?s|sec|min|hr?|d|days|[cfk]|deg|utc|m?v"
UNIT_CELL = rf"(?![dhmsv]$)({UNIT})$"  # these single letters are usually labels
UTC_OFFSET = r"(?:utc|gmt) ?([+-])(\d\d?):?(\d\d)?"
# What logger software appends to a heading: '(LGR S/N: 123, ...)', '#1234567' or 'c:1 2'
SERIAL_NUMBER = r"[ ,(]+(?:(?:lgr |sen )?s/n\b.*|#\d{5,}\)?$|c:[\d ]+$)"
# The Water Quality Portal's columns on provenance, which do not affect the meaning of a result
PORTAL_SIGNATURE = r"providername|org(anization)?identifier"
PORTAL_METADATA = (
    r"(?!.*(coord.*datum|(result|laboratory)comment|status|speciation)|activity(type|media|.*depth))"
    r"(org|project|provider|(alternate|monitoring)?location|activity|hydrologic|last(change|update)"
    r"|lab(info|sample|oratory)|sample(coll|prep|aquifer)|analysis|preparation|dataquality"
    r"|resultcharacteristic.|(contributing)?drainage|horizontal|vertical|well(hole)?depth"
    r"|.*(method|attachment|identifier$|limit(type|comment)))"
)


def normalize_unicode(text: object) -> str:
    """Normalize the whitespace and the Unicode variants of `text`, and keep its case."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).replace("\u2212", "-").split())


def normalize_text(text: object) -> str:
    """Normalize `text` for comparison: also fold its case, and write the prefix micro as u."""
    return normalize_unicode(text).casefold().replace("\u03bc", "u")


def tokenize_heading(heading: str) -> str:
    """Return the words and numbers, delimited by spaces: 'MW1Qual (a)' gives ' mw 1 qual '."""
    spaced = normalize_text(re.sub(r"(?<=[a-z])(?=[A-Z])|\s[(\[].*|^\(column.*", " ", heading))
    return " ".join(["", *re.findall(r"[^\W\d_]+|\d+|<", spaced), ""])


def split_heading(heading: str) -> tuple[str, str]:
    """Return the name, without punctuation, and the unit: 'Depth [cm]' gives ('depth', 'cm')."""
    heading = re.sub(f"{UTC_OFFSET}|{SERIAL_NUMBER}", "", normalize_text(heading[:200]))
    match = re.fullmatch(r"(.+?)[(\[](.*)[)\]]", heading) or re.fullmatch(
        rf"(.+?)[ _/,.]+(?:in )?({UNIT})", heading
    )
    name, unit = match.groups() if match else (heading, "")
    return re.sub(r"[\W_]", "", name), unit


def infer_role(heading: str) -> str | None:
    """Return the role that `heading` implies, or None."""
    name, unit = split_heading(heading)
    is_value = name.endswith(("concentration", "temperature")) or re.match(CONCENTRATION_UNIT, unit)
    return ROLE_BY_HEADING.get(name, "value" if is_value else None)


def match_headings(query: object, headings: list[str]) -> list[str]:
    """Return the `headings` equal to `query`, if need be apart from case, unit or serial number."""
    name, unit = split_heading(str(query))
    return (
        [heading for heading in headings if heading == query]
        or [heading for heading in headings if normalize_text(heading) == normalize_text(query)]
        or [h for h in headings if split_heading(h) == (name, unit or split_heading(h)[1])]
    )
