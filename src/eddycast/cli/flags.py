"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Text = str | None

Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder to fill.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Seed = Annotated[int | None, Option(help="One seed gives one result. Default: 0.")]
Device = Annotated[Text, Option(help="cpu, cuda or cuda:N. Default: the best present.")]
Devices = Annotated[
    int | None, Option(help="Workers on this host, one for each GPU. Default: 1, or a launcher's.")
]
Config = Annotated[Path | None, Option(help="A TOML file of options.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any option.")]

Dims = Annotated[Text, Option(help="What each stored axis is, such as sample,time,y,x,channel.")]
Split = Annotated[Text, Option(help="What differs between the files: run, time or variable.")]
Grid = Annotated[Text, Option(help="Cells along x,y[,z] to resample a mesh or images onto.")]

Unconditional = Annotated[
    bool, Option("--unconditional", help="Treat the data as samples: points, images or frames.")
]
Fields = Annotated[Text, Option(help="Variables, as a,b. Default: all on the grid.")]
Inputs = Annotated[Text, Option(help="The variables that are given. Default: the fields.")]
InputsFrom = Annotated[Path | None, Option(help="Other data that holds the given variables.")]
Static = Annotated[Text, Option(help="Given fields with no time axis. Default: all.")]
Parameters = Annotated[Text, Option(help="Given numbers, one a run. Default: all that vary.")]
Lead = Annotated[Text, Option(help="How many stored time steps ahead, or all. Default: 1.")]
MaxLead = Annotated[int | None, Option(help="The most steps ahead under --lead all.")]
History = Annotated[int | None, Option(help="How many past frames are given. Default: 1.")]
Frames = Annotated[Text, Option(help="The frames to use, such as :200. Default: all.")]
Periodic = Annotated[Text, Option(help="Periodic axes, as y,x. Default: as the file says.")]
Symmetries = Annotated[Text, Option(help="Such as shift:x,mirror:y:uy. Default: as the file says.")]

Conserved = Annotated[Text, Option(help="Fields whose totals are kept. Default: as the file says.")]
DivergenceFree = Annotated[
    Text, Option(help="The x,y[,z] components of a field with no divergence.")
]
Positive = Annotated[Text, Option(help="Fields that are never negative.")]
Gas = Annotated[Text, Option(help="Density,momenta,energy: keeps density and pressure positive.")]

Minutes = Annotated[float | None, Option(help="Train for this long.")]
Steps = Annotated[int | None, Option(help="Train for this many steps instead.")]
Preset = Annotated[Text, Option(help="paper: the paper's networks and training.")]
Climatology = Annotated[
    Path | None, Option(help="The training data, from which the simple baselines are drawn.")
]
Match = Annotated[
    Text, Option(help="How cases are paired with the reference's runs: content (default) or order.")
]
Quantities = Annotated[
    list[str] | None,
    Option("--quantity", help='A number to follow, such as "gust=max(ux, x=0:0.5) > 1".'),
]
Pdf = Annotated[Path | None, Option(help="A folder for each figure as a PDF file.")]
Reference = Annotated[Path, Argument(help="The solver's ensembles, or true outcomes.")]
