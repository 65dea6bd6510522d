// SPDX-License-Identifier: GPL-2.0
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** A batch job that reports its progress. Arguments: rounds of work, milliseconds for a report. */
public class Indexer {
    static final Object progressLock = new Object();
    static long progress;

    static long hashDocuments(long hash) {
        for (int i = 0; i < 500_000; i++)
            hash = hash * 31 + (hash >>> 7) + i;
        return hash;
    }

    static void buildIndex(int rounds) {
        long hash = 1;
        for (int i = 0; i < rounds; i++) {
            hash = hashDocuments(hash);
            synchronized (progressLock) {
                progress = hash;
            }
        }
    }

    static void pause(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    static void publishProgress(long millis) {
        synchronized (progressLock) {
            pause(1);
        }
        pause(millis);
    }

    public static void main(String[] args) throws InterruptedException {
        long millis = Long.parseLong(args[1]);
        ScheduledExecutorService reporter = Executors.newSingleThreadScheduledExecutor();

        reporter.scheduleAtFixedRate(() -> publishProgress(millis), 0, 50, TimeUnit.MILLISECONDS);
        buildIndex(Integer.parseInt(args[0]));
        reporter.shutdown();
        reporter.awaitTermination(1, TimeUnit.MINUTES);
    }
}
