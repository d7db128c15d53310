"""A keyed monitor on Spark (the `spark` extra)."""

import os
import shutil

from .._errors import require

for _module in "pyspark", "pandas", "pyarrow":
    require(_module, "spark")
if not (shutil.which("java") or {"JAVA_HOME", "SPARK_HOME", "SPARK_REMOTE"} & set(os.environ)):
    raise ImportError(
        "Spark needs Java 17 or later, and there is no java on the PATH. Install one, as with "
        "'apt install default-jre-headless', or set JAVA_HOME; for Spark Connect, set SPARK_REMOTE"
    )

from .operator import fit, load, process  # noqa: E402  it needs those

__all__ = ["fit", "load", "process"]
