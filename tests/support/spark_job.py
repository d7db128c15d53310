"""A streaming job on two executors, for the test that kills it: spark_job.py FOLDER."""

import os
import sys

import streamblr

SCHEMA = "id string, t timestamp, x double, y double"


def session(master):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}
    os.environ["PYSPARK_PYTHON"] = sys.executable
    # These jobs end before Java's optimising compiler would repay its time.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "2"}
    settings |= {"spark.sql.execution.arrow.maxRecordsPerBatch": "150"}  # groups come in chunks
    settings |= {"spark.sql.session.timeZone": "Europe/Paris"}
    settings |= {"spark.driver.memory": "4g"}  # it keeps finished queries' states for minutes
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def monitor(**changes):
    arguments = {"features": "x", "lags": 1, "time": "t", "key": "id", "alarms": True, "horizon": 3}
    return streamblr.Monitor("y", every="1m", **arguments | changes)


def start(spark, template, folder, buckets=4, **trigger):
    import streamblr.spark

    rows = spark.readStream.schema(SCHEMA).option("maxFilesPerTrigger", 1).parquet(f"{folder}/in")
    records = streamblr.spark.process(template, rows, buckets=buckets)
    writer = records.writeStream.option("checkpointLocation", f"{folder}/checkpoint")
    return (writer.trigger(**trigger) if trigger else writer).start(f"{folder}/out")


if __name__ == "__main__":
    cluster = session("local-cluster[2,1,1024]")
    start(cluster, monitor(), sys.argv[1], availableNow=True).awaitTermination()
